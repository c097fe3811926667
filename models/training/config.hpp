// What a training run is asked to do. The same on every rank.
#pragma once

#include <functional>

#include <lockstep/fusion.hpp>

#include "lib/json_object.hpp"

namespace lockstep {

struct OptimizerConfig {
  /// One of optimizer_names().
  std::string name = "sgd";
  /// SGD's, or AdamW's first beta.
  double momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;
  /// Zero never clips.
  double clip_norm = 0;
};

struct ScheduleConfig {
  /// One of schedule_names().
  std::string name = "constant";
  double rate = 0.02;
  std::int64_t warmup = 0;
  /// For "step": the rate is multiplied by the factor after so many updates. Zero is a third of the run.
  std::int64_t decay_every = 0;
  double decay_factor = 0.1;
};

/// BucketOptions without its stream, which means nothing to another process.
struct BucketConfig {
  std::size_t bytes = BucketOptions().bytes;
  bool overlap = false;
};

struct StrategyConfig {
  /// One of all_strategies().
  std::string name = "allreduce";
  BucketConfig buckets;
  /// For "local_sgd": updates between averagings.
  std::int64_t sync_every = 4;
  /// For "dgc": the share of elements that each rank sends.
  double density = 0.01;
};

/// How a run outlives its workers. None of it changes the result.
struct RecoveryConfig {
  /// Whether the workers form an ElasticGroup.
  bool in_place = false;
  int commit_interval = 1;
  /// The folder for checkpoints; empty for none.
  std::string checkpoints;
  /// In steps. Zero goes by the time.
  std::int64_t checkpoint_every = 0;
  /// The checkpoint to start from, if any.
  std::string resume;
  /// Where this launch starts counting generations: above those of the launches before it.
  std::int64_t generation = 0;
};

struct TrainingConfig {
  static constexpr std::int64_t most_batch = 1 << 20;
  static constexpr std::int64_t most_steps = std::int64_t{1} << 40;
  static constexpr std::int64_t most_epochs = 1'000'000;
  /// What `data` is for made-up samples.
  static constexpr std::string_view synthetic = "synthetic";

  std::string model = "mlp";
  /// A folder, or `synthetic`.
  std::string data{synthetic};
  std::size_t synthetic_samples = 8192;
  /// A safetensors file to start from, and one to write at the end. Either may be empty.
  std::string init;
  std::string save;
  /// The folder for each rank's history; empty for none.
  std::string history;

  /// The run ends at whichever comes first. Zero sets no limit, but one of them must be set.
  std::int64_t epochs = 3;
  std::int64_t steps = 0;
  std::size_t batch = 128;
  std::size_t micro_batch = 64;
  std::uint64_t seed = 1;
  bool shuffle = true;

  bool exact = false;
  bool sync_batch_norm = false;
  bool evaluate = true;

  OptimizerConfig optimizer;
  ScheduleConfig schedule;
  StrategyConfig strategy;
  RecoveryConfig recovery;

  [[nodiscard]] std::int64_t total_steps(std::int64_t steps_per_epoch) const {
    const std::int64_t of_epochs = epochs * steps_per_epoch;
    return epochs > 0 && (steps == 0 || of_epochs < steps) ? of_epochs : steps;
  }
};

/// An equal share of the batch for each rank. An exact run's must not depend on the ranks.
std::size_t default_micro_batch(const TrainingConfig& config, int ranks);
/// Refuses settings that are out of range or contradict each other.
void check_config(const TrainingConfig& config);

/// What the results keep of the settings.
JsonObject all_settings(const TrainingConfig& config);
/// What a checkpoint keeps of the settings.
JsonObject stored_settings(const TrainingConfig& config);
/// Takes the stored settings, but for those whose flag `is_given`. Refuses a given one that differs and
/// decides the result.
void adopt_settings(TrainingConfig& config, const JsonObject& stored,
                    const std::function<bool(const std::string& flag)>& is_given);

}  // namespace lockstep
