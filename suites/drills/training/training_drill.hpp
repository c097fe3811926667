// Drills on our own exact training job, which must end with the bits of a run that nothing disturbed.
#pragma once

#include "collectives/methods/methods.hpp"
#include "suites/drills/round.hpp"
#include "suites/drills/worker_event.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep::drill {

inline constexpr int most_ranks = 64;

struct Settings {
  int ranks = 4;
  std::string model = "lenet";
  std::string strategy = "allreduce";
  /// Empty to draw each round's from its seed.
  Script script;
  /// The first round's; each further round takes the next.
  std::uint64_t seed = 1;
  /// On each method. Zero is one round of a script, or else one of each scenario.
  std::int64_t rounds = 0;
  /// Above zero, rounds go on until so many processes were killed.
  std::int64_t kills = 0;
  /// It has no hosts, since a drill signals its workers itself.
  Cluster cluster;
};

/// Refuses settings that cannot be drilled on a method with this recovery.
void check_settings(const Settings& settings, const Recovery& recovery);

/// Runs rounds on one method after another, and holds each to one undisturbed run. The program must have
/// drill_worker.
class TrainingDrill {
 public:
  /// The histories go under `folder`. Of several rounds, only those that fail keep theirs.
  TrainingDrill(Settings settings, std::string folder)
      : settings_(std::move(settings)), folder_(std::move(folder)) {}

  /// Without a timeout in the method's options, a round that freezes a worker gets a short one.
  Totals run(const MethodVariant& method, const Recovery& recovery,
             const std::function<void(const Round&)>& on_round);

 private:
  /// False if it was interrupted.
  bool make_reference();
  Round run_round(const MethodVariant& method, const JobTraits& traits, std::int64_t number);

  Settings settings_;
  std::string folder_;
  std::string expected_digest_;
};

/// A training task under a script.
struct DrillTask {
  static constexpr std::string_view name = "drill";
  using Reply = std::variant<TrainTask::Reply, WorkerEvent>;
  TrainTask training;
  Script script;
  JobTraits traits;
};

void drill_worker(const DrillTask& task);

}  // namespace lockstep::drill
