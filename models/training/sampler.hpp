#pragma once

#include <span>
#include <vector>

#include "models/training/config.hpp"

namespace lockstep {

/// Which samples a step takes: a function of the seed and the step, never of the ranks. An epoch uses each
/// sample once, so its last batch may be short. Steps count from 1 and epochs from 0.
class Sampler {
 public:
  using Indices = std::span<const std::size_t>;

  Sampler(std::size_t samples, const TrainingConfig& config);

  [[nodiscard]] std::int64_t total_steps() const { return total_steps_; }
  [[nodiscard]] std::int64_t epoch_of(std::int64_t step) const { return (step - 1) / steps_per_epoch_; }
  [[nodiscard]] bool ends_epoch(std::int64_t step) const { return step % steps_per_epoch_ == 0; }
  /// Valid until a step of another epoch is asked for.
  Indices batch(std::int64_t step);

 private:
  std::size_t batch_;
  std::uint64_t seed_;
  bool shuffle_;
  std::int64_t steps_per_epoch_;
  std::int64_t total_steps_;
  std::vector<std::size_t> order_;
  std::int64_t ordered_epoch_ = -1;
};

/// Cuts the samples into consecutive micro-batches, deals those out in turn, and returns one rank's.
std::vector<Sampler::Indices> deal(Sampler::Indices samples, std::size_t micro_batch, int rank, int ranks);

}  // namespace lockstep
