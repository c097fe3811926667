// One rank of a data-parallel training run.
#pragma once

#include <lockstep/sampler.hpp>

#include "models/data/dataset.hpp"
#include "models/training/strategy.hpp"
#include "models/training/trainer/replicas.hpp"
#include "models/training/trainer/step_statistics.hpp"

namespace lockstep {

/// What a rank is about to do.
struct StepPlan {
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  /// This rank's, and the samples of all ranks.
  std::vector<Sampler::Indices> micro_batches;
  std::size_t samples = 0;
  bool ends_epoch = false;
};

struct StepResult {
  /// The mean over all ranks' samples, before the update.
  double loss = 0;
  /// Something was not finite on some rank, so no rank moved.
  bool skipped = false;
  double gradient_norm = 0;
  double update_norm = 0;
  double rate = 0;
  /// The advances of the schedule before it gave the rate.
  std::int64_t schedule_position = 0;
  StateDigests digests;
  /// From the end of the last pass until the gradient was whole.
  double exposed_seconds = 0;
};

struct StatePart {
  std::string name;
  Buffer memory;
};

Dataset load_training_data(const TrainingConfig& config);
NetworkOptions network_options(const TrainingConfig& config, const Dataset& data);

/// Holds the model and makes its steps. Its stages are virtual so that tests can put a wrong one in their
/// place.
class Trainer {
 public:
  /// Told what this rank is about to wait for, or an empty text when it waits for nobody.
  using OnWait = std::function<void(std::string_view what)>;

  /// Collective. The communicator and the data must outlive it.
  Trainer(Communicator& comm, const TrainingConfig& config, const Dataset& data, OnWait on_wait = {});
  /// For an elastic run, on a replicated strategy. It holds the run's first state, and awaits connect().
  Trainer(const TrainingConfig& config, const Dataset& data, OnWait on_wait = {});
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  virtual ~Trainer() = default;

  [[nodiscard]] const TrainingConfig& config() const { return config_; }
  [[nodiscard]] const TrainingState& state() const { return state_; }
  [[nodiscard]] std::int64_t total_steps() const { return config_.total_steps(sampler_.steps_per_epoch()); }
  [[nodiscard]] const Sampler& sampler() const { return sampler_; }

  /// Collective, before the first step of a run that is not elastic: takes rank 0's weights.
  virtual StateDigests start();

  /// What an elastic group must keep equal on all workers.
  virtual std::vector<StatePart> shared_state();
  /// Collective, at the start of a generation, once the state is equal.
  virtual StateDigests connect(Communicator& comm);
  /// Drops all that belongs to the communicator, with any unfinished step's sums.
  virtual void disconnect();

  /// The next step. Valid until the next call.
  virtual StepPlan plan();
  /// Collective. Throws `mismatch` within DivergenceDetector::period steps if replicas have diverged.
  virtual StepResult step(const StepPlan& plan);
  /// Collective. Compares the replicas over the steps not yet compared.
  virtual void check_replicas();
  /// Collective. The share of these samples that the model gets right.
  double accuracy(const Samples& samples);

 protected:
  struct Pass {
    Sampler::Indices samples;
    /// What each of its samples counts for in the step's means.
    double weight = 0;
    bool is_first = false;
    bool is_last = false;
  };

  virtual void run_pass(const Pass& pass);
  virtual void take_gradient(std::size_t tensor, std::span<const float> gradient, const Pass& pass);
  virtual void sum_over_ranks(std::span<double> statistics);
  /// The owned part of the gradient to apply. Sets the result's loss, norm and whether it is skipped.
  virtual std::span<const float> combine(const StepInfo& info, StepResult& result);
  [[nodiscard]] virtual std::int64_t schedule_position() const;
  virtual void update(std::span<const float> gradient, const StepInfo& info, StepResult& result);

  Communicator& comm() { return per_comm_->comm; }
  TrainingState& mutable_state() { return state_; }
  GradientSum& sums() { return per_comm_->sums; }
  std::unique_ptr<Strategy>& strategy() { return per_comm_->strategy; }

 private:
  /// What belongs to one communicator.
  struct PerCommunicator {
    Communicator& comm;
    CountedSums counted;
    StepStatistics statistics;
    GradientSum sums;
    /// After the sums, so that its calls end before they go.
    std::unique_ptr<Strategy> strategy;
  };

  Trainer(const TrainingConfig& config, const Dataset& data, OnWait on_wait, int rank);
  void attach(Communicator& comm);
  void warm_up(Sampler::Indices samples);
  void run_passes(const StepPlan& plan);
  void wait_for(std::string_view what) const;
  [[nodiscard]] StateDigests digests() const;

  TrainingConfig config_;
  const Dataset& data_;
  OnWait on_wait_;
  Sampler sampler_;
  Batch batch_;
  TrainingState state_;
  DivergenceDetector replicas_;
  std::unique_ptr<PerCommunicator> per_comm_;
};

}  // namespace lockstep
