// Times every algorithm that a method could choose for a collective, and finds its switch points.
#pragma once

#include "bench/sweep/results.hpp"
#include "collectives/engines/native/tuning.hpp"

namespace lockstep::bench {

/// What tuning one collective on one method found.
struct TuningResult {
  /// A result for each algorithm, named "method:algorithm".
  SweepResult timings;
  /// Empty unless every algorithm has a figure at every size.
  TuningTable table;
  /// The built-in choice's time over the table's, as a geometric mean over the sizes.
  double gain = 1;
};

/// The comparison has one method: plain "shm" or "tcp". All algorithms take turns within each launch,
/// since times move more between launches than between algorithms.
TuningResult tune(const Sweep& sweep, const Comparison& comparison);

struct TuneTask {
  static constexpr std::string_view name = "tune";
  LaunchTask launch;
  Sweep sweep;
  /// Each is timed at each point.
  std::vector<std::string> algorithms;
};
void tune_worker(const TuneTask& task);

}  // namespace lockstep::bench
