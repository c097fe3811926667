#include "cli/training/recovery_flags.hpp"

#include "cli/support/elastic_flags.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "models/training/checkpoints/resume.hpp"
#include "models/training/strategy.hpp"

namespace lockstep::cli {
namespace {

constexpr std::int64_t longest_commit_interval = 100'000;

/// A checkpoint keeps these paths, and may be resumed from another folder.
void make_absolute(std::string& path) {
  if (path.empty()) return;
  const std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  path = whole.has_filename() ? whole : whole.parent_path();
}

}  // namespace

void RecoveryFlags::add(Flags& flags, Cluster& cluster) {
  RecoveryConfig& recovery = job_.config.recovery;
  add_elastic_flags(flags, job_.elastic, cluster);
  flags.integer("--commit-every", recovery.commit_interval, 1, longest_commit_interval,
                "With --min-ranks: steps between the commits at which workers join and leave");
  flags.integer("--checkpoint-every", recovery.checkpoint_every, 1, TrainingConfig::most_steps,
                "Steps between checkpoints (default: with --min-ranks or --resume, about 10 s of them)");
  flags.text("--resume", resume_, "PATH", "Go on from a run's folder, or from one checkpoint");
}

int RecoveryFlags::most_ranks() const {
  return std::max(job_.ranks, job_.elastic ? job_.elastic->max_ranks : 0);
}

void RecoveryFlags::check_elasticity(const Flags& flags) const {
  if (!job_.elastic) {
    if (flags.given("--commit-every"))
      refuse("--commit-every is for an elastic job, so it needs --min-ranks");
    return;
  }
  const Elasticity& elastic = *job_.elastic;
  if (elastic.min_ranks > most_ranks() && elastic.discovery.empty() && elastic.job_file.empty()) {
    refuse("--min-ranks must be from 1 to the job's {} ranks, not {}", most_ranks(), elastic.min_ranks);
  }
  if (recovers_in_place(job_)) return;
  const bool takes_joiners =
      most_ranks() > job_.ranks || !elastic.discovery.empty() || !elastic.job_file.empty();
  if (takes_joiners || flags.given("--commit-every")) {
    refuse("{} cannot re-form in place and is restarted after a failure, so {}",
           find_method(job_.options).name,
           takes_joiners ? "no worker can join it" : "it has no use for --commit-every");
  }
}

void RecoveryFlags::resolve(const Flags& flags) {
  TrainingConfig& config = job_.config;
  check_elasticity(flags);
  for (const char* flag : {"--min-ranks", "--checkpoint-every", "--resume"}) {
    if (!flags.given(flag)) continue;
    require_replicated(config.strategy.name, flag);
    make_absolute(config.init);
    if (config.data != TrainingConfig::synthetic) make_absolute(config.data);
  }
  if (!flags.given("--resume")) return;
  if (resume_.empty()) refuse("--resume needs a folder or a file");
  found_ = find_checkpoint(resume_, job_.on_notice);
  adopt_settings(config, found_->checkpoint.settings,
                 [&](const std::string& flag) { return flags.given(flag); });
}

void RecoveryFlags::prepare_checkpoints(RunFolder& run) {
  TrainingConfig& config = job_.config;
  if (!job_.elastic && !found_ && config.recovery.checkpoint_every == 0) return;
  config.recovery.checkpoints = std::filesystem::path(run.folder()) / checkpoint_folder;
  if (!found_) return;
  prepare_resume(*found_, config);
  const std::int64_t step = found_->checkpoint.steps;
  run.append(Record("resume").set("step", step).set("path", found_->path));
  job_.on_notice(fmt::format("resuming after step {}, from '{}'", step, found_->path));
  found_.reset();
}

void RecoveryFlags::say_how_to_resume() const {
  const TrainingConfig& config = job_.config;
  if (const auto found = latest_checkpoint(config.recovery.checkpoints, job_.on_notice)) {
    job_.on_notice(fmt::format("step {} is saved in '{}'; go on with: {}", found->checkpoint.steps,
                               found->path,
                               shell_command({"lockstep", "train", "--resume", config.history})));
  }
}

}  // namespace lockstep::cli
