#include "suites/drills/training/training_drill.hpp"

#include <filesystem>
#include <fstream>

#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/results/secrets.hpp"
#include "lib/text.hpp"
#include "models/training/strategy.hpp"
#include "suites/conformance/judge/repeat_command.hpp"
#include "suites/drills/breakpoints.hpp"
#include "suites/drills/fault_injector.hpp"
#include "suites/drills/random_script.hpp"
#include "suites/training/worker.hpp"

namespace lockstep::drill {
namespace {

constexpr Seconds usual_timeout{20};
/// A frozen worker costs a timeout. A restart must fit in it too.
constexpr Seconds timeout_for_freezes{1};
constexpr Seconds timeout_for_freezes_with_restarts{3};
constexpr Seconds longest_round{120};
constexpr int most_failed_rounds = 10;

JobTraits traits_of(const Settings& settings, const Recovery& recovery) {
  return {.ranks = settings.ranks, .reforms = recovery.reforms(), .takes_newcomers = recovery.creates};
}

/// Each rank makes two passes a step, but for an epoch's last step, which is short. The optimizer has state,
/// and no two steps have the same rate.
TrainingConfig config_of(const Settings& settings) {
  const JobTraits traits;
  const std::size_t batch = 2 * static_cast<std::size_t>(settings.ranks);
  TrainingConfig config{.model = settings.model,
                        .synthetic_samples = batch * traits.steps_per_epoch - batch / 2,
                        .epochs = 0,
                        .steps = traits.steps,
                        .batch = batch,
                        .micro_batch = 1,
                        .exact = true,
                        .evaluate = false,
                        .optimizer = {.weight_decay = 0.01, .clip_norm = 1},
                        .schedule = {.name = "cosine", .warmup = 3}};
  config.strategy.name = settings.strategy;
  config.strategy.buckets.bytes = settings.model == "lenet" ? 64 << 10 : 512 << 10;
  return config;
}

bool has_action(const Script& script, Action action) {
  return std::ranges::count(script, action, &Fault::action) > 0;
}

TrainingJob job_of(const Settings& settings, const MethodVariant& method, const JobTraits& traits,
                   const Round& round) {
  const Script& script = round.faults.script();
  const Options& options = method.options;
  TrainingJob job{
      .config = config_of(settings), .ranks = settings.ranks, .cluster = settings.cluster, .method = method};
  if (!options.timeout) {
    const bool freezes = has_action(script, Action::freeze) || has_action(script, Action::wake);
    // NCCL takes seconds to start, which must fit in the timeout too.
    job.method.options.timeout = !freezes || find_method(options).traits.starts_slowly ? usual_timeout
                                 : traits.reforms                                      ? timeout_for_freezes
                                                  : timeout_for_freezes_with_restarts;
  }
  job.time_limit = longest_round + 3 * std::ssize(script) * *job.method.options.timeout;
  job.elastic = Elasticity{.replace = !traits.reforms || std::ranges::any_of(script, &Fault::awaits_newcomer),
                           .kills_frozen = !has_action(script, Action::wake)};
  job.config.history = round.folder;
  if (traits.reforms) {
    job.config.recovery.commit_interval = round.seed % 3 == 0 ? 3 : 1;
    // A vendor's asynchronous call can be struck only as it begins.
    job.config.strategy.buckets.overlap = round.seed % 4 == 0 && find_method(options).plugin.empty();
  } else {
    job.config.recovery.checkpoints = round.folder + "/checkpoints";
    job.config.recovery.checkpoint_every = 2 + static_cast<std::int64_t>(round.seed % 4);
  }
  return job;
}

std::string repeat_of(const Settings& settings, const MethodVariant& method, std::uint64_t seed) {
  const Options& options = method.options;
  std::vector<std::string> words{"lockstep", "drill"};
  const auto add = [&](const char* flag, const std::string& value, const std::string& usual = "") {
    if (value != usual) words.insert(words.end(), {flag, value});
  };
  add("--method", options.method);
  add("--plugin", options.plugin);
  add("--library", options.library);
  add("--timeout", options.timeout ? fmt::format("{}", options.timeout->count()) : "");
  add("--ranks", std::to_string(settings.ranks));
  add("--model", settings.model, Settings().model);
  add("--strategy", settings.strategy, Settings().strategy);
  add("--fault", text_of(settings.script));
  add("--seed", std::to_string(seed));
  add("--rounds", "1");
  return conformance::with_settings(shell_command(words), method.variables);
}

}  // namespace

void check_settings(const Settings& settings, const Recovery& recovery) {
  require_replicated(settings.strategy, "a drill");
  check_training(config_of(settings), settings.ranks);
  check_script(settings.script, traits_of(settings, recovery));
  if (settings.kills > 0 && !settings.script.empty() && !has_action(settings.script, Action::kill))
    refuse("--kills needs a script that kills");
}

Totals TrainingDrill::run(const MethodVariant& method, const Recovery& recovery,
                          const std::function<void(const Round&)>& on_round) {
  const JobTraits traits = traits_of(settings_, recovery);
  std::int64_t rounds = settings_.rounds;
  if (rounds == 0 && settings_.kills == 0) rounds = settings_.script.empty() ? count_scenarios(traits) : 1;
  Totals totals{.interrupted = !make_reference()};
  while (!totals.interrupted && totals.failures < most_failed_rounds &&
         (totals.rounds < rounds || totals.kills < settings_.kills)) {
    const Round round = run_round(method, traits, totals.rounds + 1);
    totals.interrupted = round.outcome.kind == Outcome::Kind::interrupted;
    if (totals.interrupted) break;
    totals.add(round);
    on_round(round);
    std::error_code error;
    if (round.passed() && rounds != 1) std::filesystem::remove_all(round.folder, error);
  }
  return totals;
}

// One process, so that it owes nothing to the method.
bool TrainingDrill::make_reference() {
  if (!expected_digest_.empty()) return true;
  TrainingJob job{.config = config_of(settings_), .ranks = 1, .method = {"shm", {.method = "shm"}}};
  job.config.history = folder_ + "/undisturbed";
  job.config.strategy.name = Settings().strategy;
  job.time_limit = longest_round * settings_.ranks;
  const auto [outcome, summary] = run_training(job);
  if (outcome.kind == Outcome::Kind::interrupted) return false;
  if (!summary) fail(ErrorCode::aborted, "the run without faults failed: {}", outcome.cause);
  expected_digest_ = summary->weights_digest;
  return true;
}

Round TrainingDrill::run_round(const MethodVariant& method, const JobTraits& traits, std::int64_t number) {
  const std::uint64_t seed = settings_.seed + number - 1;
  const DrawnScript draw =
      settings_.script.empty() ? draw_script(seed, traits) : DrawnScript{"scripted", settings_.script};
  Round round{.faults = FaultLog(draw.script),
              .number = number,
              .method = method.name,
              .ranks = settings_.ranks,
              .seed = seed,
              .scenario = std::string(draw.scenario),
              .recovery = traits.reforms ? "in_place" : "restart",
              .steps = traits.steps,
              .repeat = repeat_of(settings_, method, seed),
              .folder = fmt::format("{}/{}-seed-{}", folder_, method.file_name(), seed),
              .expected_digest = expected_digest_};
  std::filesystem::create_directories(round.folder);
  std::ofstream log(round.folder + "/output.log");
  FaultInjector injector(round.faults);

  TrainingJob training = job_of(settings_, method, traits, round);
  training.on_notice = [&](std::string_view line) { log << mask_secrets(line) << std::endl; };
  training.adjust = [&](Job& job, const TrainTask& task, const OnTrainReply& take) {
    job.command = worker_command(DrillTask{task, draw.script, traits});
    job.on_line = [&](int worker, bool /*is_error*/, std::string_view line) {
      log << (worker < 0 ? "" : fmt::format("[{}] ", worker)) << mask_secrets(line) << std::endl;
    };
    job.on_reply = reply_handler<DrillTask>(
        [&take](int /*worker*/, const TrainTask::Reply& message) { take(message); },
        [&injector](int /*worker*/, const WorkerEvent& event) { injector.handle(event); });
  };
  const auto [outcome, summary] = run_training(training);
  round.outcome = outcome;
  if (summary) round.digest = summary->weights_digest;
  judge(round, {.reference = folder_ + "/undisturbed"});
  return round;
}

void drill_worker(const DrillTask& task) {
  set_breakpoints(task.script, task.traits, reply<DrillTask>);
  train_rank(task.training, reply<DrillTask>);
}

}  // namespace lockstep::drill
