#include "cli/qualify/qualification.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <algorithm>

#include "suites/checks/drill/training/training_drill.hpp"

namespace lockstep::cli {
namespace {

void drill_method(Qualification& qualification, drill::TrainingDrill& drill, const Method& method) {
  const Options options = qualification.settings.common.options_for(method);
  std::string findings;
  const drill::Tally tally =
      drill.run(options, probe(method, options).recovery, [&](const drill::Round& round) {
        for (const Record& record : drill::records_of(round)) qualification.run.append(record);
        if (!round.passed()) findings += "\n" + drill::describe(round);
      });
  qualification.interrupted = tally.interrupted;
  if (tally.interrupted) return;
  if (tally.passed()) return qualification.pass("drill", method.name, tally.text());
  qualification.fail("drill", method.name, tally.text() + findings);
}

}  // namespace

void drill_stage(Qualification& qualification) {
  const QualifySettings& settings = qualification.settings;
  if (settings.common.ranks == 1) return qualification.skip("drill", "", "one rank has no peer to lose");
  // The first seeds kill inside a collective and at an epoch's edge.
  drill::TrainingDrill drill({.ranks = std::clamp(settings.common.ranks, 3, 4), .rounds = 2},
                             qualification.run.folder() + "/histories/drill");
  for (const Method& method : qualification.methods) {
    qualification.attempt("drill", method.name, [&] { drill_method(qualification, drill, method); });
  }
}

}  // namespace lockstep::cli

#else

namespace lockstep::cli {

void drill_stage(Qualification& qualification) {
  qualification.skip("drill", "", "this build has no models to train");
}

}  // namespace lockstep::cli

#endif
