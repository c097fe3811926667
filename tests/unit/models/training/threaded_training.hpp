// Whole training runs with ranks as threads, on a little synthetic data.
#pragma once

#include <cmath>

#include "collectives/engines/ranks.hpp"
#include "models/training/trainer/step_loop.hpp"

namespace lockstep::testing {

inline Dataset small_data(std::size_t samples) {
  return synthetic_dataset({.shape = {1, 16, 16}, .train_samples = samples, .test_samples = 0});
}

/// What rank 0 ended with.
struct Trained {
  std::vector<float> weights;
  std::vector<float> buffers;
  std::vector<double> losses;
};

template <class Kind = Trainer>
Trained train_on_threads(int ranks, const TrainingConfig& config, const Dataset& data,
                         const std::string& method = "shm") {
  Trained trained;
  on_ranks({method, ranks}, [&](Communicator& comm) {
    Kind trainer(comm, config, data);
    train_to_end(trainer, comm, data, [&](const StepMade& step) { trained.losses.push_back(step.loss); });
    if (comm.rank() != 0) return;
    const Network& network = trainer.state().network;
    trained.weights.assign(network.parameters().begin(), network.parameters().end());
    trained.buffers.assign(network.buffers().begin(), network.buffers().end());
  });
  return trained;
}

/// The largest difference between two elements; NaN if there is one.
template <class T>
double distance(const std::vector<T>& a, const std::vector<T>& b) {
  double largest = a.size() == b.size() ? 0 : HUGE_VAL;
  for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    const double difference = std::abs(a[i] - b[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

}  // namespace lockstep::testing
