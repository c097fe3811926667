// The lines that a training job adds to the results file.
#pragma once

#include "lib/results/record.hpp"
#include "suites/training/train_task.hpp"

namespace lockstep {

/// Rank 0's summary, and what only the launcher knows of the job.
struct TrainingSummary : RankSummary {
  TrainingConfig config;
  double samples_per_second = 0;
  bool replicas_equal = false;
};

Record step_record(const StepMade& step, const TrainingConfig& config);
Record checkpoint_record(const CheckpointWrite& write, const TrainingConfig& config);
/// Without the `time` since the job began, which only the launcher knows.
Record reset_record(const GenerationStart& start, const ResetTimes& times, bool restarted);
/// The part of a training record that one rank knows.
Record rank_summary_record(const RankSummary& summary, const TrainingConfig& config);
Record training_record(const TrainingSummary& summary);

}  // namespace lockstep
