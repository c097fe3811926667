// Starting a run from what an earlier one left.
#pragma once

#include "models/training/checkpoints/folder.hpp"

namespace lockstep {

/// `given` is a run's folder, its folder of checkpoints, or one file. Refuses if it holds no good one.
FoundCheckpoint find_checkpoint(const std::string& given,
                                const std::function<void(const std::string&)>& on_bad);

/// Copies the checkpoint and its run's histories to the new run's folders, so that those hold the whole job,
/// and makes `config` start from there in a new generation.
void prepare_resume(const FoundCheckpoint& found, TrainingConfig& config);

}  // namespace lockstep
