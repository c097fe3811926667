// The sizes that are tried: the edges where implementations change course, and an even spread between.
#pragma once

#include "suites/conformance/cases/case.hpp"
#include "suites/conformance/cases/random.hpp"

namespace lockstep::conformance {

/// Sizes of a rank's larger buffer, in bytes: above `low` and up to `high`.
struct SizeBand {
  std::uint64_t low = 0;
  std::uint64_t high = 0;
};

inline constexpr std::array<SizeBand, 3> size_bands{
    {{0, 4 << 10}, {4 << 10, 256 << 10}, {256 << 10, 8 << 20}}};

/// Counts for a case that lie on an edge or one element beside it, and every count up to twice its ranks.
std::vector<std::size_t> edge_counts(const Case& c);

/// An endless supply of counts from one band. Edges alternate with log-uniform sizes, which follow the golden
/// ratio, so that however few are drawn they leave no wide gap.
class SizeSequence {
 public:
  SizeSequence(SizeBand band, int ranks, std::uint64_t seed);

  std::size_t next(const Case& c);

  /// A size in bytes and a step from it in elements.
  struct Edge {
    std::uint64_t bytes = 0;
    int step = 0;
  };

 private:
  std::size_t spread(const Case& c);

  SizeBand band_;
  ShuffledCycle<Edge> edges_;
  std::uint64_t phase_;
  std::uint64_t drawn_ = 0;
};

}  // namespace lockstep::conformance
