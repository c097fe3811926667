#include "suites/training/throughput.hpp"

#include <fmt/core.h>

#include "bench/timing/statistics.hpp"
#include "launch/task.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/os/machine.hpp"
#include "models/training/trainer/trainer.hpp"

namespace lockstep::bench {
namespace {

constexpr const char* alone_variable = "LOCKSTEP_TRAIN_ALONE";

/// Collective. The mean of the steps, since a method's slow steps cost a job as much as they last.
Measurement time_steps(Launch& launch, Communicator& comm, TrainingConfig config, std::int64_t steps) {
  const std::int64_t warmups = std::max<std::int64_t>(steps / 10, 1);
  config.steps = warmups + steps;
  Watchdog& watchdog = launch.watchdog();
  watchdog.disarm();
  const Dataset data = load_training_data(config);
  Trainer trainer(comm, config, data, [&](std::string_view what) {
    what.empty() ? watchdog.disarm() : watchdog.set_position(what);
  });
  trainer.start();
  // Ranks that send nothing must still work at the same time, and share the memory's bandwidth.
  watchdog.set_position("waiting for the other ranks");
  launch.comm().barrier();
  watchdog.disarm();
  for (std::int64_t step = 0; step < warmups; ++step) trainer.step(trainer.plan());

  Measurement measurement;
  const Clock::time_point start = Clock::now();
  for (std::int64_t step = 0; step < steps; ++step) {
    const StepResult result = trainer.step(trainer.plan());
    measurement.exposed_us += 1e6 * result.exposed_seconds / static_cast<double>(steps);
    if (result.skipped) measurement.wrong.add({1, "a step's loss or gradient was not finite"});
  }
  measurement.median_us = measurement.wall_us = 1e6 * seconds_since(start) / static_cast<double>(steps);
  trainer.check_replicas();
  measurement.digest = digest_text(digest_state(trainer.state(), /*with_optimizer=*/false).model());
  return measurement;
}

}  // namespace

TrainingConfig timed_config(TrainingConfig base, std::size_t passes, int ranks) {
  base.batch = passes * base.micro_batch * ranks;
  // Whole batches, so that no window is short.
  base.synthetic_samples = round_up(1024, base.batch);
  base.epochs = 0;
  base.steps = 1;
  base.evaluate = false;
  // Slow enough that no model diverges, and none learns the data so well that its gradients underflow.
  base.schedule.rate = 1e-4;
  return base;
}

MethodVariant without_communication(const Options& others) {
  // The method only starts the ranks together, and this one does so on any hosts.
  return {"no communication",
          {.method = "tcp", .timeout = others.timeout, .address = others.address},
          {{alone_variable, "1"}}};
}

std::vector<MethodResult> time_training(Comparison comparison, const std::vector<TrainingConfig>& configs) {
  // As in `lockstep train`.
  comparison.pin = false;
  comparison.average = RankAverage::slowest;
  return run_comparison(comparison, configs.size(), [&](const LaunchTask& launch) {
    return worker_command(ThroughputTask{launch, configs});
  });
}

double samples_per_second(const Series& series, const TrainingConfig& config) {
  return 1e6 * static_cast<double>(config.batch) / series.time_us();
}

Record throughput_record(std::string_view kind, const MethodResult& method, std::size_t index,
                         const TrainingConfig& config, int ranks) {
  const Series& series = method.cases[index];
  std::vector<double> launches = series.launches_us;
  for (double& launch : launches) launch = 1e6 * static_cast<double>(config.batch) / launch;
  Record record(kind);
  record.set("method", method.name).set("model", config.model).set("ranks", ranks);
  record.set("micro_batch", config.micro_batch).set("strategy", config.strategy.name);
  record.set("exact", config.exact).set("overlap", config.strategy.buckets.overlap).set("data", config.data);
  record.set("samples_per_second", samples_per_second(series, config));
  record.set("launches_samples_per_second", launches).set("step_us", series.time_us());
  // A launch whose replicas differ has no figure.
  return record.set("exposed_us", median(series.exposed_us)).set("verified", true);
}

void throughput_worker(const ThroughputTask& task) {
  // As a user's program does, so that no known bug of the vendor reaches the gradient.
  Launch launch(task.launch, /*threads=*/true, Repairs::on);
  std::optional<Communicator> own;
  if (environment_variable(alone_variable)) own = launch.comm().split(launch.comm().rank());
  for (std::size_t index = 0; index < task.configs.size(); ++index) {
    TrainingConfig config = task.configs[index];
    const std::string position = fmt::format("{} with a batch of {}", config.model, config.batch);
    if (own) config.batch /= static_cast<std::size_t>(launch.comm().size());
    Measurement measurement;
    try {
      measurement = time_steps(launch, own ? *own : launch.comm(), config, task.launch.iterations[index]);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      measurement.unsupported = error.what();
    }
    // Nothing ties their weights together.
    if (own) measurement.digest.clear();
    launch.submit(measurement, position);
  }
}

}  // namespace lockstep::bench
