// A training run as a job: each rank's side.
#pragma once

#include "models/training/trainer.hpp"

namespace lockstep {

/// Collective. Takes the trainer through all its steps, evaluates and saves. Rank 0 gives each `step` record
/// to the sink. Returns this rank's `training` record. Throws TrainingFailure if training diverges.
Record train_to_end(Trainer& trainer, Communicator& comm, const Dataset& data, const RecordSink& sink);

/// The task is a TrainingConfig.
void train_worker(const Record& task);

}  // namespace lockstep
