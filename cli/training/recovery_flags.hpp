// The flags of `train` by which a run outlives its workers: the elastic ones, checkpoints and --resume.
#pragma once

#include "cli/support/run_folder.hpp"
#include "models/training/checkpoints/folder.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep::cli {

/// Adds those flags, and applies them to a training job.
class RecoveryFlags {
 public:
  /// The job must outlive it, and have `on_notice`.
  explicit RecoveryFlags(TrainingJob& job) : job_(job) {}

  void add(Flags& flags, Cluster& cluster);
  /// After parsing: the most ranks that the job is known to grow to.
  [[nodiscard]] int most_ranks() const;
  /// Once the other flags are resolved. Finds the checkpoint to resume, and takes its settings.
  void resolve(const Flags& flags);
  /// Null unless the job resumes.
  [[nodiscard]] const Checkpoint* resumed() const { return found_ ? &found_->checkpoint : nullptr; }

  /// Gives the job its folder of checkpoints, and what it inherits.
  void prepare_checkpoints(RunFolder& run);
  /// After a job that did not finish.
  void say_how_to_resume() const;

 private:
  void check_elasticity(const Flags& flags) const;

  TrainingJob& job_;
  std::string resume_;
  std::optional<FoundCheckpoint> found_;
};

}  // namespace lockstep::cli
