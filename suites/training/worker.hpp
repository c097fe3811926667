// A training run as a job: each rank's side.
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

void train_worker(const TrainTask& task);

/// The same, for a worker whose replies travel inside another task's. A test may put its own trainer in a
/// job that re-forms in place.
void train_rank(const TrainTask& task, const OnTrainReply& send,
                const MakeTrainer& make = make_trainer<Trainer>);

}  // namespace lockstep
