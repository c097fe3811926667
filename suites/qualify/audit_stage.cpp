#include <algorithm>

#include "lib/text.hpp"
#include "suites/qualify/qualification.hpp"
#include "suites/sync/sync_checks.hpp"

namespace lockstep::cli {
namespace {

constexpr Seconds sync_time_limit{120};

void check_sync(Qualification& qualification, const Method& method) {
  const CommonFlags& common = qualification.settings.common;
  qualification.progress.show("audit " + method.name + ": accumulation and weight sync");
  std::string name = method.name;
  std::ranges::replace(name, ':', '-');
  const SyncChecks checks{.options = common.options_for(method),
                          .ranks = common.ranks,
                          .cluster = common.cluster,
                          .folder = qualification.run.folder() + "/histories/" + name,
                          .time_limit = sync_time_limit};
  std::vector<std::string> made;
  bool has_finding = false;
  const Outcome outcome = run_sync_checks(checks, [&](const Record& verdict) {
    qualification.run.append(verdict);
    has_finding |= verdict.text("status") != "pass";
    made.push_back(verdict.text("check"));
  });
  if (outcome.kind == Outcome::Kind::finished) {
    qualification.pass("audit", method.name, join(made, ", "));
  } else if (outcome.kind == Outcome::Kind::unavailable && !has_finding) {
    qualification.skip("audit", method.name, outcome.cause);
  } else {
    qualification.break_down("audit", method.name, outcome.cause);
  }
  qualification.interrupted = outcome.kind == Outcome::Kind::interrupted;
}

}  // namespace

void sync_stage(Qualification& qualification) {
  for (const Method& method : qualification.methods) {
    qualification.attempt("audit", method.name, [&] { check_sync(qualification, method); });
  }
}

}  // namespace lockstep::cli
