#pragma once

#include "lib/history/writer.hpp"
#include "models/training/trainer/trainer.hpp"

namespace lockstep {

/// Writes one rank's history, with only what the strategy keeps alike on all ranks. Each call throws
/// TrainingFailure if the file cannot be written, since a run without its histories cannot be judged.
class HistoryLog {
 public:
  /// The trainer must outlive it. `first` is what its start() or connect() returned.
  HistoryLog(const Trainer& trainer, const Communicator& comm, std::int64_t generation,
             std::size_t epoch_samples, const StateDigests& first);

  void intend(const StepPlan& plan);
  void commit(const StepPlan& plan, const StepResult& result);
  void finish();

 private:
  [[nodiscard]] history::State shared_state(const StateDigests& digests) const;
  void check() const;

  const TrainingState& state_;
  OptimizerState optimizer_;
  history::Writer writer_;
};

}  // namespace lockstep
