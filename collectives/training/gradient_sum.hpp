// One window's running sums. The Accumulator and the reference trainer are both built on it.
#pragma once

#include "collectives/training/buckets.hpp"

namespace lockstep {

/// A part of a flat array.
struct Extent {
  std::size_t first = 0;
  std::size_t count = 0;

  template <class T>
  [[nodiscard]] std::span<T> in(std::span<T> flat) const {
    return flat.subspan(first, count);
  }
};

struct SumOptions {
  std::size_t bucket_bytes = BucketOptions().bytes;
  /// Above zero, sums are kept in fixed point, and cannot overflow with this many terms over all ranks.
  std::size_t exact_terms = 0;
  /// Zeros follow the tensors up to this many elements.
  std::size_t least_count = 0;
};

/// Buckets of the tensors' sums, as they travel.
BucketQueue make_queue(const std::vector<Extent>& tensors, const SumOptions& options);
/// What each of so many fixed-point terms must stay below, for all together to stay below 2^62 units.
double term_bound(std::size_t terms);

/// Sums tensors in one flat array that all_reduce can use without staging.
class GradientSum {
 public:
  /// Collective. The tensors come in the order of sending, and each adjoins the one before it.
  GradientSum(Communicator& comm, std::vector<Extent> tensors, const SumOptions& options);

  [[nodiscard]] const std::vector<Extent>& tensors() const { return tensors_; }

  /// Empty in fixed point. A window's first pass may write its values here, which spares add() a copy.
  [[nodiscard]] std::span<float> floats() const { return floats_; }
  void add(std::size_t tensor, const float* values, double weight);
  /// Whether a term of this window was too large for fixed point, or not finite, and so was left out.
  [[nodiscard]] bool rejected() const { return rejected_; }

  /// No more terms will come for this tensor in this window.
  void seal(std::size_t tensor);
  void seal_rest();
  /// The next bucket whose tensors are all sealed.
  std::optional<Buffer> take_bucket();

  /// As they travel: float32 or int64.
  [[nodiscard]] Buffer raw(Extent extent) const;
  [[nodiscard]] Buffer raw() const { return raw({0, std::max(floats_.size(), integers_.size())}); }
  /// As floats: where they lie, or else converted into `spare`, which is as long as the extent.
  std::span<const float> read(Extent extent, std::span<float> spare) const;

  void next_window();

 private:
  std::vector<Extent> tensors_;
  BucketQueue queue_;
  double bound_;
  SharedBuffer<float> floats_;
  SharedBuffer<std::int64_t> integers_;
  /// A tensor's first term overwrites the last window's sum, so nothing is cleared between windows.
  std::vector<bool> has_term_;
  bool rejected_ = false;
};

}  // namespace lockstep
