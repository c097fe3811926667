// Times the steps of training on synthetic data, for methods in turns. The ranks say nothing until a case has
// ended, so that the launcher takes no core from them.
#pragma once

#include "bench/timing/comparison.hpp"
#include "models/training/config.hpp"

namespace lockstep::bench {

/// A case in which each rank makes so many passes of `base.micro_batch` samples in a step.
TrainingConfig timed_config(TrainingConfig base, std::size_t passes, int ranks);

/// To compare with: each rank does its share of the work, and sends nothing.
MethodVariant without_communication(const Options& others);

/// Each result has a case for each config, whose times are a step's. Ranks that end with different weights
/// void the figure.
std::vector<MethodResult> time_training(Comparison comparison, const std::vector<TrainingConfig>& configs);

/// The median of the launches.
double samples_per_second(const Series& series, const TrainingConfig& config);

/// What a `training` or `accumulation` record says of a case that has a figure.
Record throughput_record(std::string_view kind, const MethodResult& method, std::size_t index,
                         const TrainingConfig& config, int ranks);

struct ThroughputTask {
  static constexpr std::string_view name = "throughput";
  LaunchTask launch;
  std::vector<TrainingConfig> configs;
};

void throughput_worker(const ThroughputTask& task);

}  // namespace lockstep::bench
