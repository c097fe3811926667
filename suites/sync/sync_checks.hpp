// The accumulation and weight-sync checks of one method, as one short job.
#pragma once

#include <variant>

#include "launch/method_variant.hpp"
#include "suites/audit/audit.hpp"

namespace lockstep {

struct SyncChecks {
  MethodVariant method;
  int ranks = 2;
  Cluster cluster;
  /// A new folder, for the histories that the weight-sync check judges.
  std::string folder;
  std::optional<Seconds> time_limit;
};

/// Runs every accumulation scenario on the method. In a build with the models it then trains a few steps, in
/// float and in exact mode, and audits each run against one process. Sends `audit` records to the sink, with
/// the checks "accumulation", "weight_sync" and "weight_sync_exact". The outcome is `finished` only if all
/// passed. The program must have sync_checks_worker.
Outcome run_sync_checks(const SyncChecks& checks, const RecordSink& sink);

/// How one scenario went on one rank.
struct ScenarioResult {
  std::string name;
  audit::Verdict verdict;
};

struct SyncTask {
  static constexpr std::string_view name = "sync_checks";
  using Reply = std::variant<ScenarioResult>;
  std::string folder;
};

void sync_checks_worker(const SyncTask& task);

}  // namespace lockstep
