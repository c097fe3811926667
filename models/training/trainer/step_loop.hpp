#pragma once

#include <stdexcept>

#include "lib/function_ref.hpp"
#include "models/training/checkpoints/checkpointer.hpp"
#include "models/training/trainer/trainer.hpp"

namespace lockstep {

/// A failure that no reset or restart would mend, such as divergence or a file that cannot be written. It is
/// no Error, so that an ElasticGroup lets it through.
class TrainingFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Takes one worker's trainer through its steps, over one generation or many, and records them.
class StepLoop {
 public:
  /// The trainer and the data must outlive it. Only rank 0 calls the two functions.
  StepLoop(Trainer& trainer, const Dataset& data, OnStep on_step, OnCheckpoint on_checkpoint);
  ~StepLoop();

  /// `first` is what the trainer's start() or connect() returned.
  void begin_generation(const Communicator& comm, std::int64_t generation, const StateDigests& first);
  /// Collective. Goes on from wherever the state stands. Throws TrainingFailure if training diverges.
  void take_steps(FunctionRef<void()> after_each);
  /// On rank 0, once in a generation, if the run writes checkpoints. finish() does it otherwise.
  void write_last_checkpoint();
  /// Collective. Evaluates and saves.
  RankSummary finish();
  /// For the worker that holds the state of a job that cannot go on.
  void save_after_failure(std::int64_t generation);

  /// Rank 0 may have died between making the state's last step and reporting it.
  void report_last_step();

 private:
  class HistoryLog;

  void check_progress() const;
  void save() const;

  Trainer& trainer_;
  const TrainingConfig& config_;
  const TrainingState& state_;
  const Dataset& data_;
  OnStep on_step_;
  std::optional<Checkpointer> checkpointer_;
  std::int64_t own_steps_ = 0;
  double exposed_seconds_ = 0;

  // Of the present generation.
  std::int64_t generation_ = 0;
  bool has_last_checkpoint_ = false;
  int rank_ = 0;
  int ranks_ = 0;
  std::string method_;
  std::unique_ptr<HistoryLog> log_;
  Clock::time_point start_;
};

/// Collective. Takes the trainer through all its steps, evaluates and saves, in a run without checkpoints.
RankSummary train_to_end(
    Trainer& trainer, Communicator& comm, const Dataset& data,
    OnStep on_step = [](const StepMade& /*step*/) {});

}  // namespace lockstep
