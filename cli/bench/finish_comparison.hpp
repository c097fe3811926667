// Judging a comparison.
#pragma once

#include <set>

#include "bench/timing/comparison.hpp"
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
Problems problems_of(const bench::MethodResult& method_result, const std::vector<std::string>& labels);

/// Prints and records every problem, and ends the run. It is `unavailable` if nothing could be timed.
Status finish_comparison(std::span<const bench::MethodResult> method_results,
                         const std::vector<std::string>& labels, RunFolder& run, Progress& progress);

}  // namespace lockstep::cli
