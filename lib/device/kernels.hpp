// Launching the kernels. Each function only enqueues, and covers many tensors with few launches.
// All pointers are to device memory, aligned to their elements.
#pragma once

#include <span>
#include <vector>

#include "lib/device/stream.hpp"

namespace lockstep::device {

struct Move {
  void* out;
  const void* in;
  std::size_t count;
};
using Moves = std::span<const Move>;

/// Launches `work`, which has no pieces yet, over all the moves.
void launch_over(const Stream& stream, Work work, Moves moves);

/// out = factor * in. With one type and a factor of 1 it copies bits. Otherwise both are floats: the same, or
/// float32 or float64 on one side and float16 or bfloat16 on the other.
void convert(const Stream& stream, Moves moves, DataType out_type, DataType in_type, double factor = 1);

// As TrainingKernels, with the same bits.
void accumulate(const Stream& stream, Moves moves, float weight, bool add);
/// Adds the terms that are not below `bound` to the count at `rejected`.
void accumulate_fixed(const Stream& stream, Moves moves, double weight, double bound, bool add,
                      std::uint64_t* rejected);
void from_fixed(const Stream& stream, Moves moves);

/// Sums squares of floats in float64, in an order that depends on the tensors' lengths alone.
class SquareSum {
 public:
  explicit SquareSum(const Gpu& gpu);

  /// Of each move's `in`. It waits. Not finite if some value is not.
  double of(const Stream& stream, Moves moves) const;

 private:
  Allocation partial_sums_;
};

}  // namespace lockstep::device
