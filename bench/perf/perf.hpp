// all_reduce_perf and its siblings: a sweep with the output of nccl-tests.
#pragma once

#include "bench/perf/program_ranks.hpp"
#include "bench/sweep/sweep.hpp"

namespace lockstep::bench {

/// All that a *_perf program is to do. It is also the task of the ranks that it starts itself, for -g and -t.
struct PerfSettings {
  static constexpr std::string_view name = "perf";

  /// The program's name and its arguments.
  std::vector<std::string> command;
  /// The vendor library that the method loads, if it does.
  std::string library;
  Options options;
  Sweep sweep;
  Repetitions repetitions;
  RankAverage average = RankAverage::mean;
  /// Zero never ends.
  std::int64_t cycles = 1;
  /// Empty for none.
  std::string json_file;
  /// The run fails if its mean bus bandwidth is below 90% of this.
  std::optional<double> least_bandwidth;
};

/// Joins the job as one rank; rank 0 prints. False if a result was wrong or the bandwidth too low. Throws
/// `unsupported` if the method can run none of the rows.
bool run_perf(const PerfSettings& settings);
void perf_worker(const PerfSettings& settings);

}  // namespace lockstep::bench
