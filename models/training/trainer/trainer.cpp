#include "models/training/trainer/trainer.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "lib/aligned_memory.hpp"
#include "lib/deadline.hpp"
#include "lib/hash.hpp"
#include "lib/milestone.hpp"
#include "models/nn/weights_file.hpp"
#include "models/training/checkpoints/snapshot.hpp"
#include "models/training/schedule.hpp"

namespace lockstep {
namespace {

/// Only rank 0 has the run's first weights, so a rank that fails to get them cannot go unnoticed.
Network make_network(const TrainingConfig& config, const Dataset& data, int rank) {
  NetworkOptions options = network_options(config, data);
  if (rank != 0) options.seed = fold(options.seed, rank);
  return Network(options);
}

/// A backward pass finishes tensors from the last to the first.
std::vector<Extent> sending_order(const TensorTable& tensors) {
  std::vector<Extent> extents;
  for (auto tensor = tensors.rbegin(); tensor != tensors.rend(); ++tensor) {
    extents.push_back({tensor->offset, tensor->count});
  }
  return extents;
}

std::size_t exact_terms(const TrainingConfig& config) {
  return config.exact ? ceil_div(config.batch, config.micro_batch) : 0;
}

}  // namespace

Dataset load_training_data(const TrainingConfig& config) {
  if (config.data != TrainingConfig::synthetic) return load_dataset(config.data);
  SyntheticOptions options{.train_samples = config.synthetic_samples};
  if (!config.evaluate) options.test_samples = 0;
  return synthetic_dataset(options);
}

NetworkOptions network_options(const TrainingConfig& config, const Dataset& data) {
  return {.model = config.model,
          .input = data.train.shape,
          .classes = data.classes,
          .max_samples = std::min(config.micro_batch, data.train.size()),
          .seed = config.seed};
}

Trainer::Trainer(const TrainingConfig& config, const Dataset& data, OnWait on_wait, int rank)
    : config_(config),
      data_(data),
      on_wait_(std::move(on_wait)),
      sampler_(data.train.size(), config.batch, config.seed, config.shuffle),
      state_{make_network(config, data, rank), Optimizer(config.optimizer, 0)},
      replicas_(digest_part_names(state_.network)) {}

Trainer::Trainer(Communicator& comm, const TrainingConfig& config, const Dataset& data, OnWait on_wait)
    : Trainer(config, data, std::move(on_wait), comm.rank()) {
  attach(comm);
  state_.optimizer = Optimizer(config.optimizer, strategy()->owned().count);
}

// Any worker may be the first, so each makes the run's first state.
Trainer::Trainer(const TrainingConfig& config, const Dataset& data, OnWait on_wait)
    : Trainer(config, data, std::move(on_wait), 0) {
  state_.optimizer = Optimizer(config.optimizer, state_.network.parameters().size());
  if (!config.recovery.resume.empty()) {
    restore(state_, read_checkpoint(config.recovery.resume));
  } else if (!config.init.empty()) {
    state_.earlier_batches = load_weights(state_.network, config.init);
  }
  warm_up(sampler_.batch(1).first(state_.network.options().max_samples));
}

void Trainer::attach(Communicator& comm) {
  wait_for("the strategy and its buffers");
  const Network& network = state_.network;
  auto made = find_strategy(config_.strategy.name).make(comm, network.parameters().size(), config_.strategy);
  StepStatistics statistics(comm, network.buffers().size(), exact_terms(config_));
  GradientSum gradient(comm, sending_order(network.parameter_tensors()),
                       {config_.strategy.buckets.bytes, exact_terms(config_), made->padded_count()});
  per_comm_ = std::make_unique<PerCommunicator>(
      PerCommunicator{comm, CountedSums(comm), std::move(statistics), std::move(gradient), std::move(made)});
}

// A first pass compiles the layers' code, which is start-up and not training.
void Trainer::warm_up(Sampler::Indices samples) {
  data_.train.fill(samples, batch_);
  state_.network.train(batch_);
}

StateDigests Trainer::start() {
  wait_for({});
  Network& network = state_.network;
  if (!config_.recovery.resume.empty()) {
    restore(state_, read_checkpoint(config_.recovery.resume));
  } else if (comm().rank() == 0 && !config_.init.empty()) {
    state_.earlier_batches = load_weights(network, config_.init);
  }
  if (const StepPlan first = plan(); !first.micro_batches.empty()) warm_up(first.micro_batches.front());
  wait_for("rank 0's weights");
  copy_from_rank_zero(comm(), network.parameters());
  copy_from_rank_zero(comm(), network.buffers());
  if (comm().rank() != 0) state_.earlier_batches = 0;
  per_comm_->counted.all_reduce(Buffer(&state_.earlier_batches, 1));
  StateDigests first = digests();
  replicas_.note(state_.steps, first);
  return first;
}

std::vector<StatePart> Trainer::shared_state() {
  return {{"weights", state_.network.parameters()},
          {"buffers", state_.network.buffers()},
          {"optimizer", state_.optimizer.moments()},
          {"steps", Buffer(&state_.steps, 1)},
          {"updates", Buffer(&state_.updates, 1)},
          {"last_step", Buffer(&state_.last_step, sizeof(LastStep), DataType::uint8)}};
}

StateDigests Trainer::connect(Communicator& comm) {
  attach(comm);
  StateDigests first = digests();
  replicas_.forget();
  replicas_.note(state_.steps, first);
  return first;
}

void Trainer::disconnect() {
  per_comm_.reset();
  wait_for({});
}

StepPlan Trainer::plan() {
  const std::int64_t step = state_.steps + 1;
  const Sampler::Indices batch = sampler_.batch(step);
  return {step, sampler_.epoch_of(step),
          Sampler::deal(batch, config_.micro_batch, comm().rank(), comm().size()), batch.size(),
          sampler_.ends_epoch(step)};
}

StepResult Trainer::step(const StepPlan& plan) {
  if (replicas_.is_due()) check_replicas();
  wait_for({});
  run_passes(plan);

  StepInfo info{.update = state_.updates + 1, .is_last = plan.step == total_steps(), .samples = plan.samples};
  for (const Sampler::Indices samples : plan.micro_batches) info.own_samples += samples.size();
  StepResult result;
  result.schedule_position = schedule_position();
  result.rate = scheduled_rate(config_.schedule, result.schedule_position, total_steps());
  wait_for("the gradient");
  const std::span<const float> gradient = combine(info, result);
  pass_milestone(Milestone::before_update);
  if (!result.skipped) update(gradient, info, result);
  sums().next_window();
  state_.steps = plan.step;
  state_.last_step = {result.loss, comm().size(), result.skipped ? state_.last_step.skips_in_a_row + 1 : 0};

  result.digests = digests();
  if (state_.replicas_agree) replicas_.note(plan.step, result.digests);
  return result;
}

void Trainer::run_passes(const StepPlan& plan) {
  std::size_t passes = plan.micro_batches.size();
  // Each pass then joins one micro-batch of every rank, so all make as many as rank 0.
  if (config_.sync_batch_norm) passes = ceil_div(plan.samples, config_.micro_batch * comm().size());
  for (std::size_t i = 0; i < passes; ++i) {
    if (i > 0) pass_milestone(Milestone::between_passes);
    run_pass({.samples = i < plan.micro_batches.size() ? plan.micro_batches[i] : Sampler::Indices(),
              .weight = 1 / static_cast<double>(plan.samples),
              .is_first = i == 0,
              .is_last = i + 1 == passes});
  }
}

void Trainer::run_pass(const Pass& pass) {
  Network& network = state_.network;
  const std::size_t count = network.parameters().size();
  const bool in_place = pass.is_first && !config_.exact;
  TrainingPass options{.scale = static_cast<float>(pass.weight),
                       .gradient = in_place ? sums().floats().first(count) : network.gradient()};
  options.on_gradient = [&](std::size_t tensor) {
    const TensorTable& tensors = network.parameter_tensors();
    take_gradient(tensors.size() - 1 - tensor, tensors[tensor].in(options.gradient), pass);
  };
  if (config_.sync_batch_norm) options.sum_over_ranks = [&](std::span<double> own) { sum_over_ranks(own); };

  data_.train.fill(pass.samples, batch_);
  const Score score = network.train(batch_, options);
  if (pass.samples.empty()) return;
  const auto samples = static_cast<double>(pass.samples.size());
  per_comm_->statistics.add(score.loss_sum / samples, network.batch_statistics(), samples * pass.weight);
}

void Trainer::take_gradient(std::size_t tensor, std::span<const float> gradient, const Pass& pass) {
  sums().add(tensor, gradient.data(), 1);
  pass_milestone(Milestone::in_backward);
  if (!pass.is_last) return;
  sums().seal(tensor);
  while (const auto bucket = sums().take_bucket()) strategy()->send(*bucket);
}

void Trainer::sum_over_ranks(std::span<double> statistics) {
  wait_for("BatchNorm's statistics");
  per_comm_->counted.all_reduce(statistics);
  wait_for({});
}

std::span<const float> Trainer::combine(const StepInfo& info, StepResult& result) {
  const Clock::time_point start = Clock::now();
  sums().seal_rest();
  while (const auto bucket = sums().take_bucket()) strategy()->send(*bucket);
  strategy()->exchange(sums(), info);
  pass_milestone(Milestone::last_collective_begins);
  const bool sound = per_comm_->statistics.share(!sums().rejected());
  result.exposed_seconds = seconds_since(start);

  const Extent owned = strategy()->owned();
  const std::span<const float> gradient = sums().read(owned, owned.in(state_.network.gradient()));
  Norm norm;
  norm.add(gradient);
  strategy()->complete_norm(norm);
  result.loss = per_comm_->statistics.loss();
  result.gradient_norm = sound ? norm.value() : HUGE_VAL;
  result.skipped = !std::isfinite(result.gradient_norm);
  return gradient;
}

std::int64_t Trainer::schedule_position() const { return state_.updates; }

void Trainer::update(std::span<const float> gradient, const StepInfo& info, StepResult& result) {
  const std::span<float> weights = state_.network.parameters();
  const double scale = clip_factor(result.gradient_norm, config_.optimizer.clip_norm);
  Norm moved =
      state_.optimizer.apply(strategy()->owned().in(weights), gradient, {info.update, result.rate, scale});
  wait_for("the new weights");
  strategy()->complete_norm(moved);
  result.update_norm = moved.value();
  state_.replicas_agree = strategy()->publish(weights, info);

  const std::span<float> running = state_.network.buffers();
  const std::span<const float> seen = per_comm_->statistics.statistics();
  for (std::size_t i = 0; i < running.size(); ++i) {
    running[i] = (1 - batch_norm_momentum) * running[i] + batch_norm_momentum * seen[i];
  }
  ++state_.updates;
}

void Trainer::check_replicas() {
  wait_for("the replicas' digests");
  replicas_.compare(comm());
  wait_for({});
}

double Trainer::accuracy(const Samples& samples) {
  wait_for({});
  std::vector<std::size_t> all(samples.size());
  std::iota(all.begin(), all.end(), 0);
  std::array<std::int64_t, 1> correct{};
  for (const auto part :
       Sampler::deal(all, state_.network.options().max_samples, comm().rank(), comm().size())) {
    samples.fill(part, batch_);
    correct[0] += static_cast<std::int64_t>(state_.network.evaluate(batch_).correct);
  }
  wait_for("the accuracy");
  per_comm_->counted.all_reduce(correct);
  wait_for({});
  return static_cast<double>(correct[0]) / static_cast<double>(samples.size());
}

void Trainer::wait_for(std::string_view what) const {
  if (on_wait_)
    on_wait_(what.empty() ? "" : fmt::format("waiting for {} after {} steps", what, state_.steps));
}

StateDigests Trainer::digests() const {
  return digest_state(state_, find_strategy(config_.strategy.name).optimizer == OptimizerState::replicated);
}

}  // namespace lockstep
