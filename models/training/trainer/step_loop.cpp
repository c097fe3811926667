#include "models/training/trainer/step_loop.hpp"

#include "lib/fail.hpp"
#include "lib/history/writer.hpp"
#include "lib/milestone.hpp"
#include "lib/os/descriptor.hpp"
#include "models/nn/weights_file.hpp"

namespace lockstep {
namespace {

/// Weights that give so many bad batches in a row will never give a good one.
constexpr int most_skips_in_a_row = 10;

/// Not getrusage(), which also counts the program that this process ran before its exec.
std::int64_t peak_memory() {
  const std::string status = read_small_file("/proc/self/status").value_or("");
  const std::string_view field = "VmHWM:";
  const std::size_t place = status.find(field);
  return place == std::string::npos ? 0 : 1024 * std::strtoll(&status[place + field.size()], nullptr, 10);
}

}  // namespace

/// Writes one rank's history, with only what the strategy keeps alike on all ranks. Each call throws
/// TrainingFailure if the file cannot be written, since a run without its histories cannot be judged.
class StepLoop::HistoryLog {
 public:
  /// The trainer must outlive it. `first` is what its start() or connect() returned.
  HistoryLog(const Trainer& trainer, const Communicator& comm, std::int64_t generation,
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

  void intend(const StepPlan& plan) {
    std::vector<std::int64_t> samples;
    for (const Sampler::Indices part : plan.micro_batches)
      samples.insert(samples.end(), part.begin(), part.end());
    writer_.write(history::Intent{plan.step, std::ssize(plan.micro_batches), plan.epoch, std::move(samples)});
    check();
  }

  void commit(const StepPlan& plan, const StepResult& result) {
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

  void finish() {
    writer_.finish();
    check();
  }

 private:
  [[nodiscard]] history::State shared_state(const StateDigests& digests) const {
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

  void check() const {
    if (!writer_.error().empty()) throw TrainingFailure(writer_.error());
  }

  const TrainingState& state_;
  OptimizerState optimizer_;
  history::Writer writer_;
};

StepLoop::StepLoop(Trainer& trainer, const Dataset& data, OnStep on_step, OnCheckpoint on_checkpoint)
    : trainer_(trainer),
      config_(trainer.config()),
      state_(trainer.state()),
      data_(data),
      on_step_(std::move(on_step)) {
  if (!config_.recovery.checkpoints.empty())
    checkpointer_.emplace(config_, data, state_, std::move(on_checkpoint));
}

StepLoop::~StepLoop() = default;

void StepLoop::begin_generation(const Communicator& comm, std::int64_t generation,
                                const StateDigests& first) {
  generation_ = generation;
  has_last_checkpoint_ = false;
  rank_ = comm.rank();
  ranks_ = comm.size();
  method_ = comm.method();
  if (checkpointer_) checkpointer_->begin_generation(generation);
  if (!config_.history.empty())
    log_ = std::make_unique<HistoryLog>(trainer_, comm, generation, data_.train.size(), first);
  start_ = Clock::now();
  pass_milestone(Milestone::resumed, {generation, rank_, ranks_, state_.steps});
}

void StepLoop::take_steps(FunctionRef<void()> after_each) {
  for (check_progress(); state_.steps < trainer_.total_steps(); check_progress()) {
    pass_milestone(Milestone::step_begins, {.step = state_.steps + 1});
    const StepPlan plan = trainer_.plan();
    if (log_) log_->intend(plan);
    const StepResult result = trainer_.step(plan);
    pass_milestone(Milestone::in_commit);
    if (log_) log_->commit(plan, result);
    ++own_steps_;
    exposed_seconds_ += result.exposed_seconds;
    if (rank_ == 0) report_last_step();
    if (rank_ == 0 && checkpointer_ && state_.steps < trainer_.total_steps()) checkpointer_->after_step();
    after_each();
  }
  if (log_) log_->finish();
  trainer_.check_replicas();
}

void StepLoop::report_last_step() {
  const std::int64_t step = state_.steps;
  if (step == 0) return;
  const Sampler& sampler = trainer_.sampler();
  const std::size_t samples =
      sampler.ends_epoch(step) ? (data_.train.size() - 1) % config_.batch + 1 : config_.batch;
  on_step_({.method = method_,
            .generation = generation_,
            .step = step,
            .total_steps = trainer_.total_steps(),
            .epoch = sampler.epoch_of(step),
            .samples = samples,
            .ranks = state_.last_step.ranks,
            .loss = state_.last_step.loss,
            .skipped = state_.last_step.skips_in_a_row > 0,
            .seconds = seconds_since(start_)});
}

void StepLoop::check_progress() const {
  const std::int64_t skips = state_.last_step.skips_in_a_row;
  if (skips < most_skips_in_a_row && (skips == 0 || state_.steps < trainer_.total_steps())) return;
  throw TrainingFailure(fmt::format(
      "training diverged: from step {} on, the loss or the gradient was not finite{}; try a lower --lr",
      state_.steps - skips + 1, config_.exact ? ", or too large for fixed point" : ""));
}

void StepLoop::write_last_checkpoint() {
  if (rank_ == 0 && checkpointer_ && !std::exchange(has_last_checkpoint_, true)) checkpointer_->save_now();
}

RankSummary StepLoop::finish() {
  RankSummary summary{
      .method = method_,
      .generation = generation_,
      .rank = rank_,
      .ranks = ranks_,
      .data = data_.name,
      .steps = state_.steps,
      .skipped_steps = state_.steps - state_.updates,
      .loss = state_.last_step.loss,
      .weights_digest = digest_text(digest_state(state_, /*with_optimizer=*/false).model()),
      .exposed_us = own_steps_ == 0 ? 0 : 1e6 * exposed_seconds_ / static_cast<double>(own_steps_),
      .peak_memory_bytes = peak_memory()};
  write_last_checkpoint();
  if (config_.evaluate && data_.test.size() > 0) summary.accuracy = trainer_.accuracy(data_.test);
  if (rank_ == 0) save();
  return summary;
}

void StepLoop::save_after_failure(std::int64_t generation) {
  if (!method_.empty()) report_last_step();
  if (checkpointer_) {
    checkpointer_->begin_generation(generation);
    checkpointer_->save_now();
  }
  if (state_.steps == trainer_.total_steps() && state_.last_step.skips_in_a_row == 0) save();
}

void StepLoop::save() const {
  if (config_.save.empty()) return;
  try {
    save_weights(state_.network, config_.save, state_.earlier_batches + state_.updates);
  } catch (const Error& error) {
    throw TrainingFailure(error.what());
  }
}

RankSummary train_to_end(Trainer& trainer, Communicator& comm, const Dataset& data, OnStep on_step) {
  StepLoop loop(trainer, data, std::move(on_step), [](const CheckpointWrite& /*write*/) {});
  loop.begin_generation(comm, trainer.config().recovery.generation, trainer.start());
  loop.take_steps([] {});
  return loop.finish();
}

}  // namespace lockstep
