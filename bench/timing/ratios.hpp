// How much faster the first contender is than its rivals.
#pragma once

#include "bench/timing/comparison.hpp"
#include "bench/timing/statistics.hpp"

namespace lockstep::bench {

/// A rival's time over the first contender's: above one, the first is faster.
struct Ratio {
  /// "1.62 (1.55 - 1.70)".
  [[nodiscard]] std::string text() const;

  double value = 0;
  /// From resampling whole rounds of launches. Nothing after a single round.
  std::optional<Interval> interval;
  /// How many cases it covers.
  std::size_t cases = 0;
};

/// The geometric mean over those of `cases` where both sides have a figure; nothing if there are none.
/// At each case the rival is the fastest of `rivals`.
std::optional<Ratio> ratio_of(const MethodResult& first, std::span<const MethodResult> rivals,
                              std::span<const std::size_t> cases);

}  // namespace lockstep::bench
