#include "cli/qualify/qualification.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <fmt/core.h>

#include <algorithm>

#include "suites/checks/drill/training/training_drill.hpp"

namespace lockstep::cli {
namespace {

void drill_method(Qualification& qualification, drill::TrainingDrill& drill, int ranks,
                  const Method& method) {
  const Options options = qualification.settings.common.options_for(method);
  const Availability library = probe(method, options);
  if (library.gpus > 0 && library.gpus < ranks) {
    return qualification.skip(
        "drill", method.name,
        fmt::format("it takes {} GPUs on this host, which has {}", ranks, library.gpus));
  }
  std::string findings;
  const drill::Tally tally = drill.run(options, library.recovery, [&](const drill::Round& round) {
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
  const int ranks = std::clamp(settings.common.ranks, 3, 4);
  drill::TrainingDrill drill({.ranks = ranks, .rounds = 2}, qualification.run.folder() + "/histories/drill");
  for (const Method& method : qualification.methods) {
    qualification.attempt("drill", method.name, [&] { drill_method(qualification, drill, ranks, method); });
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
