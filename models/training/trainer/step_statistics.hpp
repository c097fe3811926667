#pragma once

#include "collectives/training/gradient_sum.hpp"

namespace lockstep {

/// What a step's passes saw besides the gradient, as means over all ranks' samples. Every strategy shares
/// these the same way, in one small all_reduce.
class StepStatistics {
 public:
  /// Collective.
  StepStatistics(Communicator& comm, std::size_t statistics, std::size_t exact_terms);

  /// `share` is the pass's part of the step's samples.
  void add(double mean_loss, std::span<const float> statistics, double share);
  /// Collective. False on every rank if any rank is not `sound`, or saw a value that cannot be summed.
  bool share(bool sound);

  /// After share().
  [[nodiscard]] double loss() const;
  [[nodiscard]] std::span<const float> statistics() const;

 private:
  GradientSum sums_;
  CountedSums counted_;
  std::vector<float> means_;
};

}  // namespace lockstep
