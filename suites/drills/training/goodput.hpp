// Goodput: the share of its undisturbed throughput that a training job keeps while its workers are killed at
// a steady rate, and replaced.
#pragma once

#include "bench/timing/comparison.hpp"
#include "suites/drills/process_id.hpp"
#include "suites/training/train_task.hpp"

namespace lockstep::drill {

struct GoodputSweep {
  /// Refuses a sweep that cannot run.
  void validate(const bench::Comparison& comparison) const;
  /// The cases in words.
  [[nodiscard]] std::vector<std::string> labels() const;

  /// Gives the model, the micro-batch and the strategy. The data is synthetic.
  TrainingConfig base;
  /// The cases.
  std::vector<int> kills_per_minute{30};
};

/// One method at one rate of kills. The figures are medians of the launches.
struct Goodput {
  [[nodiscard]] Record record() const;
  /// A line of the table under goodput_heading.
  [[nodiscard]] std::string row() const;

  std::string method;
  std::string model;
  int ranks = 0;
  bool restarts = false;
  int kills_per_minute = 0;
  /// Of all launches together.
  int kills = 0;
  double seconds = 0;
  double samples_per_second = 0;
  double undisturbed_samples_per_second = 0;
  /// For each launch, against the undisturbed one before it.
  std::vector<double> shares;
};

inline constexpr std::string_view goodput_heading =
    "kills/min  goodput   launches  samples/s  undisturbed  kills  in s  method";

struct GoodputResults {
  std::vector<bench::MethodResult> methods;
  std::vector<Goodput> figures;
};

/// The undisturbed launches of a method share the comparison's budget, and one with kills makes as many
/// steps. An interrupt ends it with the figures so far.
GoodputResults run_goodput(const GoodputSweep& sweep, const bench::Comparison& comparison);

/// A training task whose workers say who they are.
struct GoodputTask {
  static constexpr std::string_view name = "goodput";
  using Reply = std::variant<TrainTask::Reply, ProcessId>;
  TrainTask training;
};

void goodput_worker(const GoodputTask& task);

}  // namespace lockstep::drill
