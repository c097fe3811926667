// Between a checkpoint and a run's live state.
#pragma once

#include "models/data/dataset.hpp"
#include "models/training/checkpoints/format.hpp"

namespace lockstep {

/// A checkpoint without state: what all those of one run have in common.
Checkpoint blank_checkpoint(const TrainingConfig& config, const Dataset& data);
Checkpoint snapshot(Checkpoint blank, const TrainingState& state, std::int64_t generation);

/// Refuses one whose sizes are not the state's.
void restore(TrainingState& state, const Checkpoint& checkpoint);
/// Refuses to go on from it with other data, or for a length that would change or undo its steps.
void check_continuation(const Checkpoint& checkpoint, const TrainingConfig& config, const Dataset& data);

}  // namespace lockstep
