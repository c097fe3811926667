#include "cli/commands/commands.hpp"
#include "lib/fail.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <filesystem>

#include "cli/support/elastic_flags.hpp"
#include "cli/support/run_folder.hpp"
#include "cli/training/job_flags.hpp"
#include "lib/text.hpp"
#include "models/training/checkpoints/folder.hpp"
#include "models/training/checkpoints/resume.hpp"
#include "models/training/optimizer.hpp"
#include "models/training/schedule.hpp"
#include "models/training/strategy.hpp"

namespace lockstep::cli {
namespace {

constexpr double default_adamw_rate = 0.001;
constexpr std::int64_t longest_commit_interval = 100'000;

void add_run_flags(Flags& flags, TrainingConfig& config) {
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
  flags.toggle("--no-shuffle", config.shuffle, "Take the samples in the files' order");
  flags.toggle("--no-evaluate", config.evaluate, "Leave out the test accuracy");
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
  flags.size("--bucket-size", strategy.buckets.bytes, "Small tensors travel together up to this size");
  flags.integer("--sync-every", strategy.sync_every, 1, TrainingConfig::most_steps,
                "Updates between local_sgd's averagings");
  flags.number("--density", strategy.density, 0, "The share of the gradient that dgc sends");
}

void add_recovery_flags(Flags& flags, TrainingJob& job, Cluster& cluster, std::string& resume) {
  RecoveryConfig& recovery = job.config.recovery;
  add_elastic_flags(flags, job.elastic, cluster);
  flags.integer("--commit-every", recovery.commit_interval, 1, longest_commit_interval,
                "With --min-ranks: steps between the commits at which workers join and leave");
  flags.needs("--commit-every", "--min-ranks");
  flags.integer("--checkpoint-every", recovery.checkpoint_every, 1, TrainingConfig::most_steps,
                "Steps between checkpoints (default: with --min-ranks or --resume, about 10 s of them)");
  flags.text("--resume", resume, "PATH", "Go on from a run's folder, or from one checkpoint");
}

/// A checkpoint keeps these paths, and may be resumed from another folder.
void make_absolute(std::string& path) {
  if (path.empty()) return;
  const std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  path = whole.has_filename() ? whole : whole.parent_path();
}

void check_elasticity(const Flags& flags, const TrainingJob& job, int most_ranks) {
  const Elasticity& elastic = *job.elastic;
  if (elastic.min_ranks > most_ranks && elastic.discovery.empty() && elastic.job_file.empty()) {
    refuse("--min-ranks must be from 1 to the job's {} ranks, not {}", most_ranks, elastic.min_ranks);
  }
  if (recovers_in_place(job)) return;
  const bool takes_joiners =
      most_ranks > job.ranks || !elastic.discovery.empty() || !elastic.job_file.empty();
  if (takes_joiners || flags.given("--commit-every")) {
    refuse("{} cannot re-form in place and is restarted after a failure, so {}", job.method.name,
           takes_joiners ? "no worker can join it" : "it has no use for --commit-every");
  }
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
}

/// Returns the checkpoint to resume, if any, whose settings the job has taken.
std::optional<FoundCheckpoint> parse_training(const Arguments& arguments, TrainingJobFlags& given) {
  Flags flags("lockstep train", "Trains a reference model on several ranks.");
  TrainingJob& job = given.job;
  TrainingConfig& config = job.config = {.data = default_data(), .micro_batch = 0};
  std::string resume;
  given.add(flags);
  add_run_flags(flags, config);
  add_optimizer_flags(flags, config.optimizer, config.schedule);
  add_strategy_flags(flags, config.strategy);
  add_recovery_flags(flags, job, given.common.cluster, resume);
  flags.parse(arguments);
  given.resolve();

  const int most_ranks = std::max(job.ranks, job.elastic ? job.elastic->max_ranks : 0);
  if (flags.given("--steps") && !flags.given("--epochs")) config.epochs = 0;
  if (!flags.given("--micro-batch")) config.micro_batch = default_micro_batch(config, most_ranks);
  if (!flags.given("--lr") && config.optimizer.name == "adamw") config.schedule.rate = default_adamw_rate;
  if (job.elastic) check_elasticity(flags, job, most_ranks);
  for (const char* flag : {"--min-ranks", "--checkpoint-every", "--resume"}) {
    if (!flags.given(flag)) continue;
    require_replicated(config.strategy.name, flag);
    make_absolute(config.init);
    if (config.data != TrainingConfig::synthetic) make_absolute(config.data);
  }
  std::optional<FoundCheckpoint> found;
  if (!resume.empty()) {
    found = find_checkpoint(resume, job.on_notice);
    adopt_settings(config, found->checkpoint.settings,
                   [&](const std::string& flag) { return flags.given(flag); });
  }
  refuse_idle_flags(flags, config);
  check_training(config, job.ranks, found ? &found->checkpoint : nullptr);
  return found;
}

/// Gives the job its folder of checkpoints, and what it inherits.
void prepare_checkpoints(TrainingJob& job, const std::optional<FoundCheckpoint>& found, RunFolder& run) {
  TrainingConfig& config = job.config;
  if (!job.elastic && !found && config.recovery.checkpoint_every == 0) return;
  config.recovery.checkpoints = std::filesystem::path(run.folder()) / checkpoint_folder;
  if (!found) return;
  prepare_resume(*found, config);
  const std::int64_t step = found->checkpoint.steps;
  run.append(Record("resume").set("step", step).set("path", found->path));
  job.on_notice(fmt::format("resuming after step {}, from '{}'", step, found->path));
}

void say_how_to_resume(const TrainingJob& job) {
  const TrainingConfig& config = job.config;
  if (const auto found = latest_checkpoint(config.recovery.checkpoints, job.on_notice)) {
    job.on_notice(fmt::format("step {} is saved in '{}'; go on with: {}", found->checkpoint.steps,
                              found->path, shell_command({"lockstep", "train", "--resume", config.history})));
  }
}

}  // namespace

Status train_command(const Arguments& arguments) {
  Progress progress;
  TrainingJobFlags given;
  TrainingJob& job = given.job;
  job.on_progress = [&](std::string_view line) { progress.show(line); };
  job.on_notice = [&](std::string_view line) { progress.warn(fmt::format("lockstep: {}", line)); };
  std::optional<FoundCheckpoint> found = parse_training(arguments, given);
  given.require_method();
  RunFolder run("train", arguments, given.common);
  run.require_hosts(given.common, job.elastic.has_value());
  run.describe(given.method);

  job.config.history = run.folder();
  job.config.save = run.folder() + "/weights.safetensors";
  prepare_checkpoints(job, found, run);
  found.reset();  // It holds all the weights.
  const auto [outcome, summary] = run_training(job, run.sink());

  summary ? progress.print(describe_training(*summary)) : say_how_to_resume(job);
  return given.finish(outcome, run, progress);
}

}  // namespace lockstep::cli

#else

namespace lockstep::cli {

Status train_command(const Arguments& /*arguments*/) {
  fail(ErrorCode::unsupported, "this build has no models: install oneDNN and zlib, then build again");
}

Status bench_accumulation_command(const Arguments& arguments) { return train_command(arguments); }
Status bench_goodput_command(const Arguments& arguments) { return train_command(arguments); }

}  // namespace lockstep::cli

#endif
