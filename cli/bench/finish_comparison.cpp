#include "cli/bench/method_results.hpp"

#include <fmt/core.h>

namespace lockstep::cli {
namespace {

std::string located_cause(const Outcome& outcome) {
  const std::string position = outcome.rank < 0 ? "" : outcome.positions.at(outcome.rank);
  const bool says_so = outcome.cause.find(position) != std::string::npos;
  return says_so ? outcome.cause : fmt::format("{} (at: {})", outcome.cause, position);
}

}  // namespace

Problems problems_of(const bench::MethodResult& method_result, const std::vector<std::string>& labels) {
  Problems problems;
  std::string first_wrong;
  int voided = 0;
  for (std::size_t index = 0; index < labels.size(); ++index) {
    const bench::Series& series = method_result.cases[index];
    if (!series.unsupported.empty()) problems.left_out.insert(series.unsupported);
    if (series.wrong.count > 0 && voided++ == 0)
      first_wrong = fmt::format("{} ({})", labels[index], series.wrong.first);
  }
  if (voided > 0) {
    problems.failures.push_back(fmt::format("wrong results void {} of {} figures; the first is {}", voided,
                                            labels.size(), first_wrong));
  }
  if (method_result.outcome.kind != Outcome::Kind::finished)
    problems.failures.push_back(located_cause(method_result.outcome));
  return problems;
}

Status finish_comparison(std::span<const bench::MethodResult> method_results,
                         const std::vector<std::string>& labels, RunFolder& run, Progress& progress) {
  bool timed = false;
  bool failed = false;
  for (const bench::MethodResult& method_result : method_results) {
    const Problems problems = problems_of(method_result, labels);
    for (const std::string& reason : problems.left_out) {
      run.not_tested("bench", method_result.name, reason);
      progress.warn(fmt::format("{}: not timed: {}", method_result.name, reason));
    }
    for (const std::string& failure : problems.failures) {
      run.failure("bench", method_result.name, failure);
      progress.warn(fmt::format("{}: FAILED: {}", method_result.name, failure));
      failed = true;
    }
    for (const bench::Series& series : method_result.cases) timed = timed || series.has_figure();
  }
  const bool interrupted = bench::was_interrupted(method_results);
  if (!interrupted && !run.meets_expectations(progress)) failed = true;
  progress.print("\nResults are in " + run.folder());
  if (failed) return run.finish(Status::failed, interrupted);
  return run.finish(timed ? Status::ok : Status::unavailable);
}

}  // namespace lockstep::cli
