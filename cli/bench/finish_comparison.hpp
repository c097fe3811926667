#pragma once

#include "bench/timing/comparison.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/run_folder.hpp"

namespace lockstep::cli {

/// Prints and records every problem, and ends the run. It is `unavailable` if nothing could be timed.
/// `labels` names the cases.
Status finish_comparison(std::span<const bench::MethodResult> methods, const std::vector<std::string>& labels,
                         RunFolder& run, Progress& progress);

}  // namespace lockstep::cli
