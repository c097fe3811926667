#include "cli/commands/commands.hpp"
#include "lib/fail.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include "cli/support/run_folder.hpp"
#include "cli/training/job_flags.hpp"
#include "cli/training/recovery_flags.hpp"
#include "lib/text.hpp"
#include "models/training/optimizer.hpp"
#include "models/training/schedule.hpp"

namespace lockstep::cli {
namespace {

constexpr double default_adamw_rate = 0.001;

/// The flags that do not map straight onto a field of the configuration.
struct Choices {
  bool no_shuffle = false;
  bool no_evaluate = false;
};

void add_run_flags(Flags& flags, TrainingConfig& config, Choices& choices) {
  flags.text("--data", config.data, "DIR", "MNIST-format or CIFAR-10 binary files, or 'synthetic'");
  flags.text("--init", config.init, "FILE", "Start from these safetensors weights");
  flags.integer("--epochs", config.epochs, 1, TrainingConfig::most_epochs, "Passes over the data");
  flags.integer("--steps", config.steps, 1, TrainingConfig::most_steps,
                "Steps to take; with --epochs, whichever ends first");
  flags.integer("--batch", config.batch, 1, TrainingConfig::most_batch, "Samples in a step, over all ranks");
  flags.integer("--micro-batch", config.micro_batch, 1, TrainingConfig::most_batch,
                "Samples in one pass (default: a rank's share, or with --exact at most 64)");
  flags.integer("--seed", config.seed, 0, Flags::unlimited,
                "The seed of the first weights and the samples' order");
  flags.toggle("--no-shuffle", choices.no_shuffle, "Take the samples in the files' order");
  flags.toggle("--no-evaluate", choices.no_evaluate, "Leave out the test accuracy");
  flags.toggle("--sync-bn", config.sync_batch_norm, "BatchNorm joins one micro-batch of every rank");
}

void add_optimizer_flags(Flags& flags, OptimizerConfig& optimizer, ScheduleConfig& schedule) {
  flags.choice("--optimizer", optimizer.name, optimizer_names(), "The optimizer, by PyTorch's formulas");
  flags.number("--lr", schedule.rate, 0,
               fmt::format("The learning rate; {} with adamw unless given", default_adamw_rate));
  flags.number("--momentum", optimizer.momentum, 0, "SGD's momentum, or AdamW's first beta");
  flags.toggle("--nesterov", optimizer.nesterov, "Nesterov momentum");
  flags.number("--weight-decay", optimizer.weight_decay, 0, "The decay, on every parameter");
  flags.number("--clip", optimizer.clip_norm, 0, "The longest gradient to apply; 0 never clips");
  flags.choice("--schedule", schedule.name, schedule_names(), "How the rate decays");
  flags.integer("--warmup", schedule.warmup, 0, TrainingConfig::most_steps,
                "Updates over which the rate rises");
  flags.integer("--decay-every", schedule.decay_every, 1, TrainingConfig::most_steps,
                "Updates between the step schedule's drops (default: a third of the run)");
  flags.number("--decay-factor", schedule.decay_factor, 0, "What each drop multiplies the rate by");
}

void add_strategy_flags(Flags& flags, StrategyConfig& strategy) {
  flags.value("--bucket-size", "SIZE",
              fmt::format("Small tensors travel together up to this size (default {})",
                          format_size(strategy.buckets.bytes)),
              [&](const std::string& text) { strategy.buckets.bytes = parse_size(text); });
  flags.integer("--sync-every", strategy.sync_every, 1, TrainingConfig::most_steps,
                "Updates between local_sgd's averagings");
  flags.number("--density", strategy.density, 0, "The share of the gradient that dgc sends");
}

/// A flag that would have no effect is a mistake, and the run would not be the one that was meant.
void refuse_idle_flags(const Flags& flags, const TrainingConfig& config) {
  const auto needs = [&](const char* flag, bool met, std::string_view other) {
    if (flags.given(flag) && !met) refuse("{} needs {}", flag, other);
  };
  needs("--decay-every", config.schedule.name == "step", "--schedule step");
  needs("--decay-factor", config.schedule.name == "step", "--schedule step");
  needs("--sync-every", config.strategy.name == "local_sgd", "--strategy local_sgd");
  needs("--density", config.strategy.name == "dgc", "--strategy dgc");
  needs("--init", !config.init.empty(), "a file");
}

void parse_training(const Arguments& arguments, TrainingJobFlags& given, RecoveryFlags& recovery) {
  Flags flags("lockstep train", "Trains a reference model on several ranks.");
  TrainingConfig& config = given.job.config = {.data = default_data(), .micro_batch = 0};
  Choices choices;
  given.add(flags);
  add_run_flags(flags, config, choices);
  add_optimizer_flags(flags, config.optimizer, config.schedule);
  add_strategy_flags(flags, config.strategy);
  recovery.add(flags, given.common.cluster);
  flags.parse(arguments);
  given.resolve();

  if (flags.given("--steps") && !flags.given("--epochs")) config.epochs = 0;
  if (!flags.given("--micro-batch")) config.micro_batch = default_micro_batch(config, recovery.most_ranks());
  if (!flags.given("--lr") && config.optimizer.name == "adamw") config.schedule.rate = default_adamw_rate;
  config.shuffle = !choices.no_shuffle;
  config.evaluate = !choices.no_evaluate;
  recovery.resolve(flags);
  refuse_idle_flags(flags, config);
  check_training(config, given.job.ranks, recovery.resumed());
}

}  // namespace

Status train_command(const Arguments& arguments) {
  Progress progress;
  TrainingJobFlags given;
  TrainingJob& job = given.job;
  job.on_progress = [&](std::string_view line) { progress.show(line); };
  job.on_notice = [&](std::string_view line) { progress.warn(fmt::format("lockstep: {}", line)); };
  RecoveryFlags recovery(job);
  parse_training(arguments, given, recovery);
  const Availability library = given.require_method();
  RunFolder run("train", arguments, given.common.out, given.common.cluster);
  run.require_hosts(given.common, job.elastic.has_value());
  run.describe(given.method, library);

  job.config.history = run.folder();
  job.config.save = run.folder() + "/weights.safetensors";
  recovery.prepare_checkpoints(run);
  const auto [outcome, summary] = run_training(job, run.sink());

  summary ? progress.print(describe_training(*summary)) : recovery.say_how_to_resume();
  return given.finish(outcome, "train", run, progress);
}

}  // namespace lockstep::cli

#else

namespace lockstep::cli {

Status train_command(const Arguments& /*arguments*/) {
  fail(ErrorCode::unsupported, "this build has no models: install oneDNN and zlib, then build again");
}

}  // namespace lockstep::cli

#endif
