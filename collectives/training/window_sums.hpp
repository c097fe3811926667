// The arithmetic of an Accumulator's window, on the host or on the device.
#pragma once

#include <lockstep/accumulator.hpp>

#include "collectives/training/gradient_sum.hpp"

namespace lockstep {

class WindowSums {
 public:
  virtual ~WindowSums() = default;

  /// Adds weight * each of these tensors; a weight of 0 reads none. `sending` is set in a window's last
  /// pass, and says how the buckets that are then complete travel.
  virtual void take(std::span<const std::size_t> tensors, double weight,
                    const std::optional<Reduction>& sending) = 0;
  /// Sends the rest and waits. False if a term of this rank's did not fit in fixed point.
  virtual bool finish(const Reduction& sending) = 0;
  /// Of the sums over all ranks. Not finite if one of them is not. It may overwrite the tensors.
  virtual double norm() = 0;
  /// After norm(): each tensor becomes scale * its sum.
  virtual void write(float scale) = 0;
  virtual void next_window() = 0;
};

std::vector<Extent> end_to_end(std::span<const Buffer> tensors);
SumOptions sum_options(const Communicator& comm, const AccumulatorOptions& options);

/// Collective.
std::unique_ptr<WindowSums> sums_on_host(Communicator& comm, std::span<const Buffer> gradients,
                                         const AccumulatorOptions& options);
std::unique_ptr<WindowSums> sums_on_device(Communicator& comm, std::span<const Buffer> gradients,
                                           const AccumulatorOptions& options);

}  // namespace lockstep
