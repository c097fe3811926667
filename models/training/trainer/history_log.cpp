#include "models/training/trainer/history_log.hpp"

#include "models/training/trainer/failure.hpp"

namespace lockstep {

HistoryLog::HistoryLog(const Trainer& trainer, const Communicator& comm, std::int64_t generation,
                       std::size_t epoch_samples, const StateDigests& first)
    : state_(trainer.state()),
      optimizer_(find_strategy(trainer.config().strategy.name).optimizer),
      writer_(trainer.config().history, {.rank = comm.rank(),
                                         .ranks = comm.size(),
                                         .generation = generation,
                                         .first_step = state_.steps + 1,
                                         .restored = generation > 0,
                                         .exact = trainer.config().exact,
                                         .method = comm.method(),
                                         .epoch_samples = epoch_samples,
                                         .window_samples = trainer.config().batch,
                                         .state = shared_state(first)}) {
  check();
}

void HistoryLog::intend(const StepPlan& plan) {
  std::vector<std::int64_t> samples;
  for (const Sampler::Indices part : plan.micro_batches)
    samples.insert(samples.end(), part.begin(), part.end());
  writer_.write(history::Intent{plan.step, std::ssize(plan.micro_batches), plan.epoch, std::move(samples)});
  check();
}

void HistoryLog::commit(const StepPlan& plan, const StepResult& result) {
  history::Commit commit{.step = plan.step,
                         .skipped = result.skipped,
                         .ends_epoch = plan.ends_epoch,
                         .updates = state_.updates,
                         .schedule = result.schedule_position,
                         .rate = result.rate,
                         .loss = result.loss};
  if (optimizer_ != OptimizerState::local) {
    commit.gradient_norm = result.gradient_norm;
    commit.update_norm = result.update_norm;
  }
  if (state_.replicas_agree) commit.state = shared_state(result.digests);
  writer_.write(commit);
  check();
}

void HistoryLog::finish() {
  writer_.finish();
  check();
}

history::State HistoryLog::shared_state(const StateDigests& digests) const {
  history::State state;
  auto part = digests.parts.begin();
  for (const NamedTensor& tensor : state_.network.parameter_tensors()) {
    state.weights.push_back({tensor.name, digest_text(*part++)});
  }
  for (const NamedTensor& tensor : state_.network.buffer_tensors()) {
    state.buffers.push_back({tensor.name, digest_text(*part++)});
  }
  if (optimizer_ == OptimizerState::replicated) state.optimizer.push_back({"moments", digest_text(*part)});
  return state;
}

void HistoryLog::check() const {
  if (!writer_.error().empty()) throw TrainingFailure(writer_.error());
}

}  // namespace lockstep
