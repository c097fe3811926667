#include "suites/conformance/check_run.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launch/job.hpp"
#include "launch/process/event_loop.hpp"
#include "lib/text.hpp"
#include "suites/conformance/verdicts.hpp"

namespace lockstep::conformance {
namespace {

/// The budget is an estimate, and a library or a network may be far slower than any that it was made for.
std::optional<Seconds> time_limit_of(const CheckSettings& settings) {
  if (settings.scope.full || !settings.cases.empty()) return std::nullopt;
  return std::max(4 * settings.scope.budget, Seconds(60));
}

/// Records each method, and returns what the absence of some means for the run.
RunOutcome record_methods(const JobSettings& job, const RunSettings& settings,
                          const std::vector<ProbedMethod>& methods, RunRecords& records, const Print& print) {
  RunOutcome outcome = RunOutcome::passed;
  for (const auto& [method, availability] : methods) {
    records.describe(method, availability);
    if (availability.available) continue;
    if (std::ranges::count(settings.required, method.name) > 0) {
      print(fmt::format("{}: FAIL, required but unavailable: {}", method.name, availability.reason));
      records.failure("check", method.name, "required but unavailable: " + availability.reason);
      outcome = RunOutcome::failed;
    } else {
      print(fmt::format("{}: unavailable: {}", method.name, availability.reason));
      records.not_tested("check", method.name, availability.reason);
      if (outcome == RunOutcome::passed && job.names_methods()) outcome = RunOutcome::unavailable;
    }
  }
  return outcome;
}

}  // namespace

std::vector<ProbedMethod> probe_methods(const JobSettings& job, const RunSettings& settings) {
  std::vector<Method> methods = job.chosen_methods(settings.check.scope.full);
  for (const std::string& name : settings.required) {
    if (std::ranges::count(methods, name, &Method::name) == 0)
      methods.push_back(find_method(job.options_for({.name = name})));
  }
  std::vector<ProbedMethod> probed;
  probed.reserve(methods.size());
  for (const Method& method : methods)
    probed.push_back({method, probe_for_job(method, job.options_for(method), job.ranks, job.cluster)});
  return probed;
}

RunOutcome run_checks(const JobSettings& job, const RunSettings& settings,
                      const std::vector<ProbedMethod>& methods, RunRecords& records, const Print& print) {
  RunOutcome outcome = record_methods(job, settings, methods, records, print);
  CheckSettings check = settings.check;
  check.cluster = job.cluster;
  const Deadline soak(settings.soak);
  Verdicts verdicts;
  bool checked = false;
  for (bool first = true; first || (checked && verdicts.failed().empty() && !soak.passed()); first = false) {
    for (const auto& [method, availability] : methods) {
      if (!availability.available) continue;
      check.time_limit = first ? time_limit_of(check) : soak.left();
      check.options = job.options_for(method);
      const CheckResult result = check_method(check, records.sink());
      if (result.cases > 0 || first) print(summary_of(result, settings.strict));
      if (result.interrupted || launch::HeldSignals::any()) return RunOutcome::interrupted;
      if (result.passed() && !result.passed(settings.strict))
        records.failure("check", method.name, vanished_bug_failure);
      checked = checked || result.cases > 0;
      // A method that supports nothing in the scope fails only if it was asked for.
      if (result.cases == 0 && !(first && job.names_methods())) continue;
      if (result.cases == 0) records.failure("check", method.name, "nothing was checked");
      verdicts.add(result, settings.strict);
    }
    ++check.scope.seed;
  }
  const std::vector<std::string> failed = verdicts.failed();
  if (!failed.empty() || (!checked && outcome == RunOutcome::passed)) outcome = RunOutcome::failed;
  for (const std::string& line : verdicts.lines(outcome != RunOutcome::passed)) print(line);
  if (!failed.empty()) print("FAIL: " + join(failed, ", "));
  return outcome;
}

}  // namespace lockstep::conformance
