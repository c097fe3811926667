// Trainers with the classic faults of elastic training. Each is right until its job has a reset.
#pragma once

#include "suites/training/worker.hpp"

namespace lockstep::planted {

/// "none", "epoch_repeated", "batch_skipped", "optimizer_not_synced", "stale_window" or "old_generation".
MakeTrainer faulty_trainer(const std::string& fault);

}  // namespace lockstep::planted
