#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <lockstep/error.hpp>

namespace lockstep {

/// Which samples each step takes: a function of the seed and the step, never of the ranks, and the same in
/// every release. An epoch deals each sample once, so its last batch may be short. It has no position of
/// its own that a reset could get wrong. One thread at a time may use it.
class LOCKSTEP_API Sampler {
 public:
  using Indices = std::span<const std::size_t>;

  /// `batch` is the global batch.
  Sampler(std::size_t samples, std::size_t batch, std::uint64_t seed = 0, bool shuffle = true);

  [[nodiscard]] std::int64_t steps_per_epoch() const { return steps_per_epoch_; }
  /// Steps count from 1, and epochs from 0.
  [[nodiscard]] std::int64_t epoch_of(std::int64_t step) const { return (step - 1) / steps_per_epoch_; }
  [[nodiscard]] bool ends_epoch(std::int64_t step) const { return step % steps_per_epoch_ == 0; }
  /// Valid until a step of another epoch is asked for.
  Indices batch(std::int64_t step);

  /// Cuts a batch into consecutive micro-batches, deals those out in turn, and returns one rank's.
  static std::vector<Indices> deal(Indices samples, std::size_t micro_batch, int rank, int ranks);

 private:
  std::size_t batch_;
  std::uint64_t seed_;
  bool shuffle_;
  std::int64_t steps_per_epoch_ = 1;
  std::vector<std::size_t> order_;
  std::int64_t ordered_epoch_ = -1;
};

}  // namespace lockstep
