#include "cli/bench/finish_comparison.hpp"

#include <fmt/core.h>

#include "bench/timing/problems.hpp"

namespace lockstep::cli {

Status finish_comparison(std::span<const bench::MethodResult> methods, const std::vector<std::string>& labels,
                         RunFolder& run, Progress& progress) {
  bool timed = false;
  bool failed = false;
  for (const bench::MethodResult& method : methods) {
    const bench::Problems problems = problems_of(method, labels);
    for (const std::string& reason : problems.left_out) {
      run.not_tested("bench", method.name, reason);
      progress.warn(fmt::format("{}: not timed: {}", method.name, reason));
    }
    for (const std::string& failure : problems.failures) {
      run.failure("bench", method.name, failure);
      progress.warn(fmt::format("{}: FAILED: {}", method.name, failure));
      failed = true;
    }
    for (const bench::Series& series : method.cases) timed = timed || series.has_figure();
  }
  const bool interrupted = bench::was_interrupted(methods);
  if (!interrupted && !run.meets_expectations(progress)) failed = true;
  progress.print("\nResults are in " + run.folder());
  if (failed) return run.finish(Status::failed, interrupted);
  return run.finish(timed ? Status::ok : Status::unavailable);
}

}  // namespace lockstep::cli
