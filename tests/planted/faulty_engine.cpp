#include <deque>

#include "lib/deadline.hpp"
#include "tests/planted/faults.hpp"

namespace lockstep::planted {
namespace {

using Quirk = Fault::Quirk;

class FaultyEngine : public Engine {
 public:
  FaultyEngine(const Fault& fault, std::unique_ptr<Engine> clean)
      : Engine(clean->info()), fault_(fault), clean_(std::move(clean)) {
    if (fault_.quirk == Quirk::world_of_one) info_ = {.method = info_.method};
    info_.flushes_to_zero = fault_.quirk == Quirk::documents_flushing;
  }

  [[nodiscard]] std::string objection(const Call& call) const override { return clean_->objection(call); }

  [[nodiscard]] std::vector<std::string> type_names(DataType type) const override {
    if (fault_.quirk != Quirk::second_type_name || type != DataType::uint64) return {};
    return {"uint64_t", "size_t"};
  }

  void run(const Call& call) override {
    if (!triggers_on(call)) return clean_->run(call);
    FaultyCall faulty{*clean_, call, ++triggered_, memory_};
    fault_.run(faulty);
  }

  std::unique_ptr<Pending> start(const Call& call) override {
    if (fault_.quirk != Quirk::one_staging_buffer || !triggers_on(call)) return nullptr;
    memory_.assign(call.in, call.in + call.count * size_of(call.type));
    staged_.push_back(call);
    return std::make_unique<Staged>(*this);
  }

  std::unique_ptr<Engine> split(int color, const Membership& child) override {
    return clean_->split(color, child);
  }
  std::shared_ptr<void> allocate(std::size_t bytes) override { return clean_->allocate(bytes); }
  void poison(const Error& error) noexcept override { clean_->poison(error); }

 private:
  /// Leaves its input in the one staging buffer for a while, where the next call's overwrites it.
  class Staged : public Pending {
   public:
    explicit Staged(FaultyEngine& engine) : engine_(engine) {}

    bool test() override {
      if (!due_.passed()) return false;
      for (; !engine_.staged_.empty(); engine_.staged_.pop_front()) {
        engine_.staged_.front().in = engine_.memory_.data();
        engine_.clean_->run(engine_.staged_.front());
      }
      return true;
    }

   private:
    FaultyEngine& engine_;
    Deadline due_{Seconds(0.02)};
  };

  [[nodiscard]] bool triggers_on(const Call& call) const {
    return fault_.triggers_on({call.collective, call.type, call.reduction, call.count, clean_->size()});
  }

  const Fault& fault_;
  std::unique_ptr<Engine> clean_;
  std::uint64_t triggered_ = 0;
  std::vector<std::byte> memory_;
  std::deque<Call> staged_;
};

}  // namespace

std::unique_ptr<Engine> plant(const Fault& fault, std::unique_ptr<Engine> clean) {
  return std::make_unique<FaultyEngine>(fault, std::move(clean));
}

}  // namespace lockstep::planted
