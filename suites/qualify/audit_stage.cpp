#include "lib/text.hpp"
#include "suites/qualify/stages.hpp"
#include "suites/sync/sync_checks.hpp"

namespace lockstep::qualify {
namespace {

constexpr Seconds sync_time_limit{120};

void check_sync(Qualification& qualification, const Candidate& method) {
  const JobSettings& job = qualification.settings.job;
  const SyncChecks checks{.method = method,
                          .ranks = job.ranks,
                          .cluster = job.cluster,
                          .folder = qualification.run.folder() + "/histories/" + method.file_name(),
                          .time_limit = sync_time_limit};
  std::vector<std::string> made;
  const Outcome outcome = run_sync_checks(checks, [&](const Record& verdict) {
    qualification.run.append(verdict);
    made.push_back(verdict.text("check"));
  });
  qualification.add_outcome(method.name, outcome, join(made, ", "));
}

}  // namespace

void audit_stage(Qualification& qualification) { qualification.attempt_each_method(check_sync); }

}  // namespace lockstep::qualify
