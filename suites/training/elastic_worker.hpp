// A worker of a training run that re-forms in place.
#pragma once

#include "models/training/trainer.hpp"

namespace lockstep {

/// Makes a trainer that has no communicator yet.
using MakeTrainer =
    std::function<std::unique_ptr<Trainer>(const TrainingConfig&, const Dataset&, Trainer::OnWait)>;

/// Joins the launcher's job, and returns once that has ended or this worker has left it on SIGTERM.
void train_elastically(const TrainingConfig& config, const MakeTrainer& make);

}  // namespace lockstep
