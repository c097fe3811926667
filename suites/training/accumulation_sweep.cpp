#include "suites/training/accumulation_sweep.hpp"

#include <algorithm>

#include "bench/timing/statistics.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

constexpr std::int64_t least_steps = 3;
constexpr double seconds_a_launch = 0.4;

struct Point {
  std::size_t passes;
  std::size_t bucket_bytes;
  std::vector<TrainingSummary> launches;
};

TrainingJob job_at(const AccumulationSweep& sweep, const Point& point, std::int64_t timed_passes) {
  TrainingJob job = sweep.job;
  TrainingConfig& config = job.config;
  config.batch = point.passes * config.micro_batch * job.ranks;
  // Whole batches, so that no window is short.
  config.synthetic_samples = round_up(1024, config.batch);
  config.epochs = 0;
  config.steps = sweep.steps > 0
                     ? sweep.steps
                     : std::max(least_steps, timed_passes / static_cast<std::int64_t>(point.passes));
  config.evaluate = false;
  // Slow enough that no model diverges, and none learns the data so well that its gradients underflow.
  config.schedule.rate = 1e-4;
  config.strategy.buckets.bytes = point.bucket_bytes;
  return job;
}

double median_of(const std::vector<TrainingSummary>& launches, double TrainingSummary::*field) {
  std::vector<double> values;
  values.reserve(launches.size());
  for (const TrainingSummary& summary : launches) values.push_back(summary.*field);
  return median(values);
}

Record record_of(const Point& point, const TrainingJob& job) {
  const TrainingConfig& config = job.config;
  const double speed = median_of(point.launches, &TrainingSummary::samples_per_second);
  const auto batch = static_cast<double>(point.passes * config.micro_batch * job.ranks);
  Record record("accumulation");
  record.set("method", point.launches.front().method).set("model", config.model);
  record.set("ranks", job.ranks).set("passes", point.passes).set("bucket_bytes", point.bucket_bytes);
  record.set("micro_batch", config.micro_batch)
      .set("strategy", config.strategy.name)
      .set("exact", config.exact);
  record.set("overlap", config.strategy.buckets.overlap).set("data", config.data);
  record.set("samples_per_second", speed).set("step_us", 1e6 * batch / speed);
  return record.set("exposed_us", median_of(point.launches, &TrainingSummary::exposed_us));
}

}  // namespace

void check_sweep(const AccumulationSweep& sweep) {
  const std::size_t most = std::ranges::max(sweep.passes);
  const TrainingJob job = job_at(sweep, {most, 0}, 0);
  if (job.config.batch > TrainingConfig::most_batch) {
    refuse("{} passes make a batch of {} samples, and the most is {}", most, job.config.batch,
           TrainingConfig::most_batch);
  }
  check_training(job.config, job.ranks);
}

Outcome run_sweep(const AccumulationSweep& sweep, const RecordSink& sink,
                  const std::function<void(std::string_view)>& on_progress) {
  std::vector<Point> points;
  for (const std::size_t passes : sweep.passes) {
    for (const std::size_t bytes : sweep.bucket_bytes) points.push_back({passes, bytes});
  }
  std::int64_t timed_passes = 0;
  if (sweep.steps == 0) {
    const auto [outcome, calibration] = run_training(job_at(sweep, {1, sweep.bucket_bytes.front()}, 0));
    if (!calibration || outcome.kind != Outcome::Kind::finished) return outcome;
    const auto batch = static_cast<double>(sweep.job.config.micro_batch * sweep.job.ranks);
    timed_passes = static_cast<std::int64_t>(seconds_a_launch * calibration->samples_per_second / batch);
  }
  for (int round = 1; round <= sweep.launches; ++round) {
    for (Point& point : points) {
      on_progress(fmt::format("launch {}/{}: {} passes, buckets of {}", round, sweep.launches, point.passes,
                              format_size(point.bucket_bytes)));
      const auto [outcome, summary] = run_training(job_at(sweep, point, timed_passes));
      if (!summary || outcome.kind != Outcome::Kind::finished) return outcome;
      point.launches.push_back(*summary);
    }
  }
  for (const Point& point : points) sink(record_of(point, sweep.job));
  return {};
}

}  // namespace lockstep::bench
