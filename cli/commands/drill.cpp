// lockstep drill: injects faults into a training job, ours or a user's, and judges what comes out.

#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/run_folder.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "suites/drills/command_drill.hpp"

#ifdef LOCKSTEP_HAS_MODELS
#include "models/nn/network.hpp"
#include "models/training/strategy.hpp"
#include "suites/drills/training/training_drill.hpp"
#endif

namespace lockstep::cli {
namespace {

Status close_drill(RunFolder& run, Progress& progress, bool passed, bool interrupted) {
  progress.print(interrupted ? "INTERRUPTED: the results are incomplete" : passed ? "PASS" : "FAIL");
  progress.print("Results are in " + run.folder());
  return run.finish(passed && !interrupted ? Status::ok : Status::failed, interrupted);
}

Status drill_their_job(const drill::CommandDrill& settings, const Arguments& arguments,
                       const CommonFlags& common) {
  drill::check_command_drill(settings);
  RunFolder run("drill", arguments, common);
  const drill::Round round = drill::drill_command(settings);
  Progress progress;
  const bool interrupted = round.outcome.kind == Outcome::Kind::interrupted;
  if (!interrupted) {
    for (const Record& record : drill::records_of(round)) run.append(record);
    for (const audit::Verdict& verdict : round.audit.verdicts) progress.print(audit::describe(verdict));
    progress.print("\n" + drill::describe(round));
  }
  return close_drill(run, progress, round.passed(), interrupted);
}

#ifdef LOCKSTEP_HAS_MODELS

void add_our_job_flags(Flags& flags, drill::Settings& settings, CommonFlags& common) {
  flags.integer("--ranks", settings.ranks, 2, drill::most_ranks, "Number of ranks at the start");
  common.add_variants(flags, "The default is all");
  flags.integer("--rounds", settings.rounds, 1, 1'000'000,
                "Jobs on each method, with consecutive seeds (default: one of each scenario, or of --fault)");
  flags.integer("--kills", settings.kills, 1, 1'000'000,
                "Go on until so many workers were killed on each method");
  flags.choice("--model", settings.model, model_names(), "The network");
  flags.choice("--strategy", settings.strategy, strategy_names(), "How ranks combine their gradients");
}

Status drill_our_job(drill::Settings settings, const drill::CommandDrill& shared, const CommonFlags& common,
                     const Arguments& arguments) {
  settings.script = shared.script;
  settings.seed = shared.seed;
  std::vector<Candidate> candidates = common.probed(common.chosen_methods());
  for (Candidate& method : candidates) {
    Availability& found = method.library;
    if (found.gpus > 0 && found.gpus < settings.ranks) {
      found.available = false;
      found.reason = fmt::format("each rank needs a GPU, and this host has {}; lower --ranks", found.gpus);
    }
    method.require_if_named();
    try {
      if (found.available) drill::check_settings(settings, found.recovery);
    } catch (const Error& error) {
      fail(error.code(), "on {}, {}", method.name, error.what());
    }
  }

  RunFolder run("drill", arguments, common);
  Progress progress;
  settings.cluster = common.cluster;
  drill::TrainingDrill drill(settings, run.folder() + "/histories");
  bool passed = true;
  for (const Candidate& method : candidates) {
    const Availability& library = method.library;
    run.describe(method);
    if (!library.available) {
      run.not_tested("drill", method.name, library.reason);
      progress.print(fmt::format("{}: skipped: {}", method.name, library.reason));
      continue;
    }
    progress.show("drill " + method.name);
    const auto on_round = [&](const drill::Round& round) {
      for (const Record& record : drill::records_of(round)) run.append(record);
      progress.print(drill::describe(round));
    };
    const drill::Totals totals = drill.run(method, library.recovery, on_round);
    if (totals.interrupted) return close_drill(run, progress, false, true);
    progress.print(fmt::format("{}: {}", method.name, totals.text()));
    passed = passed && totals.passed();
  }
  return close_drill(run, progress, passed, false);
}

#endif

}  // namespace

Status drill_command(const Arguments& arguments) {
  Flags flags("lockstep drill",
              "Kills and freezes the workers of a training job, and judges what comes out.");
  drill::CommandDrill theirs;
  CommonFlags common;
  std::vector<std::string> faults;
  flags.list(
      "--fault", "FAULT",
      "ACTION:RANK@STEP:PHASE, such as kill:1@5:collective (default: drawn from the seed). Actions: kill, "
      "term, stall, freeze, wake. Phases: start, epoch, backward, window, collective, last-collective, "
      "update, commit; without a step abort, reset, transfer. Also join@STEP",
      [&](const std::string& given) { faults.push_back(given); });
  flags.integer("--seed", theirs.seed, 0, std::int64_t{1} << 52, "The first round's seed");
#ifdef LOCKSTEP_HAS_MODELS
  drill::Settings ours;
  add_our_job_flags(flags, ours, common);
#endif
  flags.value(
      "--timeout", "SECONDS",
      "Bounds each wait (default 20, and less where a worker freezes); for a COMMAND, the wait for "
      "each step (default 60)",
      [&](const std::string& given) { common.options.timeout = theirs.timeout = parse_duration(given); });
  flags.text("--reference", theirs.reference, "DIR", "With a COMMAND: the histories of an undisturbed run");
  common.add_out(flags);
  flags.words("[-- COMMAND...]", theirs.command, "A launcher of your own, whose workers record histories");
  flags.parse(arguments);
  refuse_other_launchers();
  if (!faults.empty()) theirs.script = drill::parse_script(join(faults, ","));

  if (!theirs.command.empty()) {
    for (const char* flag : {"--ranks", "--method", "--variant", "--plugin", "--library", "--rounds",
                             "--kills", "--model", "--strategy"}) {
      if (flags.given(flag))
        refuse("{} is for Lockstep's own job, and cannot be used with the command '{}'", flag,
               theirs.command[0]);
    }
    return drill_their_job(theirs, arguments, common);
  }
  if (flags.given("--reference")) refuse("--reference is for a command's job: lockstep drill -- COMMAND");
#ifdef LOCKSTEP_HAS_MODELS
  return drill_our_job(ours, theirs, common, arguments);
#else
  fail(ErrorCode::unsupported,
       "this build has no models, so it can only drill a command: lockstep drill -- COMMAND");
#endif
}

}  // namespace lockstep::cli
