// The flags of the commands that train a model.
#pragma once

#include "cli/support/common_flags.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/run_folder.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep::cli {

/// --model, --exact, --strategy and --overlap. Add them after --ranks, which `auto` goes by.
void add_model_flags(Flags& flags, TrainingConfig& config, const JobSettings& job);

/// The flags that describe a training job, and the job that they make.
struct TrainingJobFlags {
  /// The common flags, and the model's.
  void add(Flags& flags);
  /// After parsing: completes `job`, and refuses an unknown method.
  void resolve();
  /// Throws `unsupported` if the method is unavailable.
  void require_method();
  /// Says how the job ended and where the results are, and closes them.
  Status finish(const Outcome& outcome, RunFolder& run, Progress& progress) const;

  TrainingJob job;
  CommonFlags common;
  Candidate method;
};

}  // namespace lockstep::cli
