#include "suites/sync/sync_checks.hpp"

#include <fmt/core.h>

#include <set>

#include "collectives/methods/methods.hpp"
#include "launch/worker.hpp"
#include "suites/sync/scenarios.hpp"
#include "suites/sync/weight_sync.hpp"

namespace lockstep {
namespace {

Record try_scenario(const Scenario& scenario, Communicator& comm) {
  Record result("scenario");
  result.set("name", scenario.name).set("status", "pass");
  try {
    for (const bool overlap : {false, true}) {
      const std::string fault = run_scenario(scenario, comm, overlap);
      if (fault.empty()) continue;
      const std::string source = scenario.report.empty() ? "" : fmt::format(" (as in {})", scenario.report);
      result.set("status", "fail").set("rank", comm.rank());
      result.set("message", fmt::format("{}{}: on rank {}, {}", scenario.name, source, comm.rank(), fault));
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    result.set("status", "skip");
  }
  return result;
}

/// The scenarios' results from all ranks.
class Tally {
 public:
  void add(const Record& result) {
    const std::string status = result.text("status");
    if (status == "pass") ++passes_;
    if (status == "skip") skipped_.insert(result.text("name"));
    if (status == "fail" && !failure_) failure_ = result;
  }

  /// Nothing if the job ended before that could be said.
  [[nodiscard]] std::optional<Record> verdict(int ranks) const {
    Record record("audit");
    record.set("check", "accumulation");
    if (failure_) {
      return record.set("status", "fail")
          .set("message", failure_->text("message"))
          .set("rank", failure_->integer("rank"));
    }
    const std::size_t made = accumulation_scenarios().size() - skipped_.size();
    if (passes_ != made * ranks) return std::nullopt;
    std::string message = fmt::format("{} scenarios were right on {} ranks", made, ranks);
    if (!skipped_.empty()) message += fmt::format("; {} need calls that the method lacks", skipped_.size());
    return record.set("status", made > 0 ? "pass" : "inconclusive").set("message", message);
  }

 private:
  std::size_t passes_ = 0;
  std::set<std::string> skipped_;
  std::optional<Record> failure_;
};

}  // namespace

Outcome run_sync_checks(const SyncChecks& checks, const RecordSink& sink) {
  Tally tally;
  Outcome outcome = run_job({.command = worker_command("sync_checks", Record().set("folder", checks.folder)),
                             .ranks = checks.ranks,
                             .options = checks.options,
                             .time_limit = checks.time_limit,
                             .on_record = [&](int /*rank*/, const Record& result) { tally.add(result); },
                             .cluster = checks.cluster,
                             .gather = checks.folder});
  std::vector<Record> verdicts;
  if (outcome.kind == Outcome::Kind::finished) verdicts = judge_weight_sync(checks.ranks, checks.folder);
  if (const auto verdict = tally.verdict(checks.ranks)) {
    verdicts.insert(verdicts.begin(), *verdict);
  } else if (outcome.kind == Outcome::Kind::finished) {
    outcome = {.kind = Outcome::Kind::failed, .cause = "the ranks ended without reporting every scenario"};
  }
  for (Record& verdict : verdicts) {
    sink(verdict.set("method", find_method(checks.options).name).set("ranks", checks.ranks));
    if (verdict.text("status") == "pass" || outcome.kind != Outcome::Kind::finished) continue;
    outcome = {.kind = Outcome::Kind::failed,
               .cause = verdict.text("check") + ": " + verdict.text("message")};
  }
  return outcome;
}

void sync_checks_worker(const Record& task) {
  Watchdog watchdog(watchdog_timeout());
  watchdog.set_position("joining the other ranks");
  Communicator comm = Communicator::from_environment();
  for (const Scenario& scenario : accumulation_scenarios()) {
    watchdog.set_position(scenario.name);
    report(try_scenario(scenario, comm));
  }
  watchdog.set_position("training for the weight-sync check");
  train_for_weight_sync(comm, spooled(task.text("folder")));
}

}  // namespace lockstep
