// A training run as a job: each rank's side.
#pragma once

#include "suites/training/elastic_worker.hpp"

namespace lockstep {

void train_worker(const TrainTask& task);

/// The same, for a worker whose replies travel inside another task's. A test may put its own trainer in a
/// job that re-forms in place.
void train_rank(const TrainTask& task, const OnTrainReply& send,
                const MakeTrainer& make = make_trainer<Trainer>);

}  // namespace lockstep
