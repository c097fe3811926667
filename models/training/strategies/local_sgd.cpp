// Each rank applies the mean gradient of its own samples, with an optimizer state of its own. Every few
// updates, and after the last, the weights become their mean over the ranks, weighted by the samples that
// each has seen since the last mean.

#include <cmath>

#include "lib/kernels/training.hpp"
#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

void scale(std::span<float> values, std::size_t numerator, std::size_t denominator) {
  const auto factor = static_cast<float>(static_cast<double>(numerator) / static_cast<double>(denominator));
  training_kernels().accumulate(values.data(), values.data(), values.size(), factor, false);
}

class LocalSgd : public Strategy {
 public:
  LocalSgd(Communicator& comm, std::size_t weights, std::int64_t period)
      : Strategy(comm, weights), period_(period) {}

  void exchange(GradientSum& sums, const StepInfo& info) override {
    if (info.own_samples > 0) scale(sums.floats(), info.samples, info.own_samples);
  }

  void complete_norm(Norm& norm) override {
    std::array<std::int64_t, 1> unsound{std::isfinite(norm.value()) ? 0 : 1};
    counted().all_reduce(unsound);
    if (unsound[0] != 0) norm.add(std::array{HUGE_VALF});
  }

  bool publish(std::span<float> weights, const StepInfo& info) override {
    own_samples_ += info.own_samples;
    samples_ += info.samples;
    if (info.update % period_ != 0 && !info.is_last) return false;
    scale(weights, std::exchange(own_samples_, 0), std::exchange(samples_, 0));
    counted().all_reduce(weights);
    return true;
  }

 private:
  std::int64_t period_;
  std::size_t own_samples_ = 0;
  std::size_t samples_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_local_sgd(Communicator& comm, std::size_t weights,
                                         const StrategyConfig& config) {
  return std::make_unique<LocalSgd>(comm, weights, config.sync_every);
}

}  // namespace lockstep
