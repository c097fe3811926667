#include "collectives/engines/native/single_rank.hpp"

#include "collectives/engines/native/compression.hpp"

namespace lockstep {
namespace {

void pass_through(const Call& call, const Reducer* reducer) {
  const std::size_t count = call.in_counts.empty() ? call.count : call.in_counts[0];
  if (reducer != nullptr) {
    const Operand input{call.in, Stage::input};
    reducer->combine(call.out, Stage::result, {&input, 1}, count);
  } else {
    kernels().copy(call.out, call.in, count * size_of(call.type), Stores::cached);
  }
}

/// Gives each call's input back as its output, scaled where the reduction says so.
class SingleRankEngine final : public Engine {
 public:
  explicit SingleRankEngine(std::string method) : Engine({.method = std::move(method)}) {}

  void run(const Call& call) override { compressor_.perform(call, 1, &pass_through); }
  std::unique_ptr<Engine> split(int color, const Membership& /*child*/) override {
    return color < 0 ? nullptr : make_single_rank_engine(info_.method);
  }
  void poison(const Error& /*error*/) noexcept override {}

 private:
  Compressor compressor_;
};

}  // namespace

std::unique_ptr<Engine> make_single_rank_engine(std::string method) {
  return std::make_unique<SingleRankEngine>(std::move(method));
}

}  // namespace lockstep
