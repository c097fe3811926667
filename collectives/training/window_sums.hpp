// The arithmetic of an Accumulator's window, on the host or on the device.
#pragma once

#include <optional>

#include <lockstep/accumulator.hpp>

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

/// Collective. The sums lie where the gradients do.
std::unique_ptr<WindowSums> make_window_sums(Communicator& comm, std::span<const Buffer> gradients,
                                             const AccumulatorOptions& options);

}  // namespace lockstep
