// A training run as a job: the launcher's side.
#pragma once

#include "launch/method_variant.hpp"
#include "suites/training/records.hpp"

namespace lockstep {

/// How the cause begins when restarts bring a job no further.
inline constexpr std::string_view keeps_failing = "the job keeps failing before its next checkpoint";

struct Checkpoint;

/// Fashion-MNIST where Debian's package puts it, or else TrainingConfig::synthetic.
std::string default_data();

/// Refuses whatever would stop the ranks before their first step: bad settings, data or weights, and a job
/// too large for this machine. It reads the whole dataset.
void check_training(const TrainingConfig& config, int ranks, const Checkpoint* resumed = nullptr);

/// Whether each rank has a second core, without which sending during the backward pass only costs time.
bool has_spare_cores(int ranks);

/// What to train, where, and how the job outlives a failure.
struct TrainingJob {
  TrainingConfig config;
  int ranks = 2;
  Cluster cluster;
  MethodVariant method;
  std::optional<Seconds> time_limit;
  /// A method that cannot re-form in place is restarted from the last checkpoint, if there is one.
  std::optional<Elasticity> elastic;
  /// After each step, a line such as "step 120/1407, loss 0.512, 3 s left".
  std::function<void(std::string_view line)> on_progress;
  /// A line about a restart or a checkpoint, which the user should see.
  std::function<void(std::string_view line)> on_notice;
  /// Called just before each launch, with the task that its workers get and what must hear their replies.
  std::function<void(Job& job, const TrainTask& task, const OnTrainReply& take)> adjust;
};

/// Whether the job is elastic, on a method that goes on after a death without restarting the other workers.
/// One that can only shrink does so unless lost workers are to be replaced.
bool recovers_in_place(const TrainingJob& training);

struct TrainingResult {
  /// It has finished only if all ranks did, and with equal weights.
  Outcome outcome;
  /// If all ranks reached the end.
  std::optional<TrainingSummary> summary;
};

/// Sends `step`, `reset` and `checkpoint` records, and last the `training` record, to the sink. The program
/// must have train_worker.
TrainingResult run_training(
    const TrainingJob& training, const RecordSink& sink = [](const Record& /*record*/) {});

/// One line for people.
std::string describe_training(const TrainingSummary& summary);

}  // namespace lockstep
