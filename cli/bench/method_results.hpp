// Judging a contest.
#pragma once

#include <set>

#include "bench/timing/contest.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/run_folder.hpp"

namespace lockstep::cli {

struct Problems {
  /// Wrong results, and a launch that did not finish.
  std::vector<std::string> failures;
  /// Why the method cannot run some cases.
  std::set<std::string> left_out;
};

/// `labels` names the cases.
Problems problems_of(const bench::Standing& standing, const std::vector<std::string>& labels);

/// Prints and records every problem, and ends the run. It is `unavailable` if nothing could be timed.
Status finish_contest(std::span<const bench::Standing> standings, const std::vector<std::string>& labels,
                      RunFolder& run, Progress& progress);

}  // namespace lockstep::cli
