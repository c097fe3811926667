// A worker of a training run that re-forms in place.
#pragma once

#include "models/training/trainer/trainer.hpp"
#include "suites/training/train_task.hpp"

namespace lockstep {

/// Makes a trainer that has no communicator yet.
using MakeTrainer =
    std::function<std::unique_ptr<Trainer>(const TrainingConfig&, const Dataset&, Trainer::OnWait)>;

template <class Kind>
std::unique_ptr<Trainer> make_trainer(const TrainingConfig& config, const Dataset& data,
                                      Trainer::OnWait on_wait) {
  return std::make_unique<Kind>(config, data, std::move(on_wait));
}

/// Joins the launcher's job, and returns once that has ended or this worker has left it on SIGTERM.
void train_elastically(const TrainingConfig& config, const OnTrainReply& send, const MakeTrainer& make);

}  // namespace lockstep
