// A synchronous parameter server. Rank 0, which is also a worker, receives every other rank's gradient, runs
// the only optimizer, and sends the new weights back to each.

#include "lib/aligned_memory.hpp"
#include "lib/kernels/simd.hpp"
#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

constexpr int server = 0;

class ParameterServer : public Strategy {
 public:
  using Strategy::Strategy;

  [[nodiscard]] Extent owned() const override { return {0, serves() ? weight_count() : 0}; }

  void exchange(GradientSum& sums, const StepInfo& /*info*/) override {
    const Buffer own = sums.raw();
    if (!serves()) return comm().send(own, server);
    received_.reserve(own.bytes());
    const BinaryKernel add = kernels().binary(own.type(), Op::sum);
    for (int worker = 1; worker < comm().size(); ++worker) {
      comm().receive(Buffer(received_.data(), own.count(), own.type()), worker);
      add(own.data(), own.data(), received_.data(), own.count(), Stores::cached);
    }
  }

  void complete_norm(Norm& norm) override { hand_out(norm.words()); }

  bool publish(std::span<float> weights, const StepInfo& /*info*/) override {
    hand_out(weights);
    return true;
  }

 private:
  [[nodiscard]] bool serves() const { return comm().rank() == server; }

  void hand_out(Buffer values) {
    if (!serves()) return comm().receive(values, server);
    for (int worker = 1; worker < comm().size(); ++worker) comm().send(values, worker);
  }

  AlignedMemory received_;
};

}  // namespace

std::unique_ptr<Strategy> make_pserver(Communicator& comm, std::size_t weights,
                                       const StrategyConfig& /*config*/) {
  return std::make_unique<ParameterServer>(comm, weights);
}

}  // namespace lockstep
