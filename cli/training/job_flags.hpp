// What `train` and `bench accumulation` share.
#pragma once

#include "cli/support/common_flags.hpp"
#include "cli/support/progress.hpp"
#include "cli/support/run_folder.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep::cli {

/// The flags that describe a training job, and the job that they make.
struct TrainingJobFlags {
  /// The common flags, --model, --exact, --strategy and --overlap.
  void add(Flags& flags);
  /// After parsing: completes `job`, and refuses an unknown method.
  void resolve();
  /// Throws `unsupported` if the method is unavailable.
  [[nodiscard]] Availability require_method() const;
  /// Says how the job ended and where the results are, and closes them.
  Status finish(const Outcome& outcome, std::string_view stage, RunFolder& run, Progress& progress) const;

  TrainingJob job;
  CommonFlags common;
  Method method;
  std::string overlap = "auto";
};

}  // namespace lockstep::cli
