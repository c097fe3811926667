#include "suites/sync/sync_checks.hpp"

#include <fmt/core.h>

#include <set>

#include "collectives/methods/methods.hpp"
#include "launch/task.hpp"
#include "suites/sync/scenarios.hpp"
#include "suites/sync/weight_sync.hpp"

namespace lockstep {
namespace {

ScenarioResult try_scenario(const AccumulationScenario& scenario, Communicator& comm) {
  audit::Verdict verdict{"accumulation"};
  try {
    for (const bool overlap : {false, true}) {
      const std::string fault = run_scenario(scenario, comm, overlap);
      if (fault.empty()) continue;
      const std::string source =
          scenario.bug_report.empty() ? "" : fmt::format(" (as in {})", scenario.bug_report);
      verdict.status = audit::Status::fail;
      verdict.rank = comm.rank();
      verdict.message = fmt::format("{}{}: on rank {}, {}", scenario.name, source, comm.rank(), fault);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    verdict.status = audit::Status::skip;
  }
  return {std::string(scenario.name), verdict};
}

/// Adds up the scenarios' results from all ranks to one verdict.
class ScenarioTotals {
 public:
  void add(const ScenarioResult& result) {
    const audit::Status status = result.verdict.status;
    if (status == audit::Status::pass) ++passes_;
    if (status == audit::Status::skip) skipped_.insert(result.name);
    if (status == audit::Status::fail && !failure_) failure_ = result.verdict;
  }

  /// Nothing if the job ended before that could be said.
  [[nodiscard]] std::optional<audit::Verdict> verdict(int ranks) const {
    if (failure_) return failure_;
    const std::size_t made = accumulation_scenarios().size() - skipped_.size();
    if (passes_ != made * ranks) return std::nullopt;
    std::string message = fmt::format("{} scenarios were right on {} ranks", made, ranks);
    if (!skipped_.empty()) message += fmt::format("; {} need calls that the method lacks", skipped_.size());
    return audit::Verdict{"accumulation", made > 0 ? audit::Status::pass : audit::Status::inconclusive,
                          message};
  }

 private:
  std::size_t passes_ = 0;
  std::set<std::string> skipped_;
  std::optional<audit::Verdict> failure_;
};

}  // namespace

Outcome run_sync_checks(const SyncChecks& checks, const RecordSink& sink) {
  ScenarioTotals totals;
  Job job{.command = worker_command(SyncTask{checks.folder}),
          .ranks = checks.ranks,
          .time_limit = checks.time_limit,
          .on_reply = reply_handler<SyncTask>(
              [&](int /*rank*/, const ScenarioResult& result) { totals.add(result); }),
          .cluster = checks.cluster,
          .gather = checks.folder};
  checks.method.apply_to(job);
  Outcome outcome = run_job(job);
  std::vector<SyncVerdict> verdicts;
  if (outcome.kind == Outcome::Kind::finished) verdicts = judge_weight_sync(checks.ranks, checks.folder);
  if (const auto verdict = totals.verdict(checks.ranks)) {
    verdicts.insert(verdicts.begin(), {*verdict});
  } else if (outcome.kind == Outcome::Kind::finished) {
    outcome = {.kind = Outcome::Kind::failed, .cause = "the ranks ended without reporting every scenario"};
  }
  for (const auto& [verdict, folder] : verdicts) {
    Record record = audit::record_of(verdict);
    if (!folder.empty()) record.set("job", folder);
    sink(record.set("method", checks.method.name).set("ranks", checks.ranks));
    // A finding stands, also if the method then turned out to lack something.
    const bool has_no_cause =
        outcome.kind == Outcome::Kind::finished || outcome.kind == Outcome::Kind::unavailable;
    if (verdict.status == audit::Status::pass || !has_no_cause) continue;
    outcome = {.kind = Outcome::Kind::failed, .cause = verdict.check + ": " + verdict.message};
  }
  return outcome;
}

void sync_checks_worker(const SyncTask& task) {
  Watchdog watchdog(watchdog_timeout());
  watchdog.set_position("joining the other ranks");
  Communicator comm = Communicator::from_environment();
  for (const AccumulationScenario& scenario : accumulation_scenarios()) {
    watchdog.set_position(scenario.name);
    reply<SyncTask>(try_scenario(scenario, comm));
  }
  watchdog.set_position("training for the weight-sync check");
  train_for_weight_sync(comm, spooled(task.folder));
}

}  // namespace lockstep
