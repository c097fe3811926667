#include "suites/training/accumulation_sweep.hpp"

#include <algorithm>

#include "bench/timing/statistics.hpp"
#include "lib/counted.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "suites/training/training_job.hpp"

namespace lockstep::bench {

void AccumulationSweep::validate(int ranks) const {
  const std::size_t most = std::ranges::max(passes);
  const TrainingConfig config = timed_config(base, most, ranks);
  if (config.batch > TrainingConfig::most_batch) {
    refuse("{} passes make a batch of {} samples, and the most is {}", most, config.batch,
           TrainingConfig::most_batch);
  }
  check_training(config, ranks);
}

std::vector<TrainingConfig> AccumulationSweep::configs(int ranks) const {
  std::vector<TrainingConfig> all;
  for (const std::size_t count : passes) {
    for (const std::size_t bytes : bucket_bytes)
      all.emplace_back(timed_config(base, count, ranks)).strategy.buckets.bytes = bytes;
  }
  return all;
}

AccumulationResult run_accumulation(const AccumulationSweep& sweep, Comparison comparison) {
  comparison.methods.push_back(without_communication(comparison.methods.front().options));
  const std::vector<TrainingConfig> configs = sweep.configs(comparison.ranks);
  return {comparison.ranks, configs, time_training(comparison, configs)};
}

std::size_t AccumulationResult::passes(std::size_t index) const {
  return configs[index].batch / configs[index].micro_batch / ranks;
}

std::vector<std::string> AccumulationResult::labels() const {
  std::vector<std::string> all;
  for (std::size_t index = 0; index < configs.size(); ++index) {
    all.push_back(fmt::format("{} with buckets of {}", counted(passes(index), "pass"),
                              format_size(configs[index].strategy.buckets.bytes)));
  }
  return all;
}

void AccumulationResult::write_records(const RecordSink& sink) const {
  for (const MethodResult& method : std::span(methods).first(methods.size() - 1)) {
    for (std::size_t index = 0; index < configs.size(); ++index) {
      if (!method.cases[index].has_figure()) continue;
      const TrainingConfig& config = configs[index];
      Record record = throughput_record("accumulation", method, index, config, ranks);
      record.set("passes", passes(index)).set("bucket_bytes", config.strategy.buckets.bytes);
      if (const Series& alone = methods.back().cases[index]; alone.has_figure())
        record.set("alone_samples_per_second", samples_per_second(alone, config));
      sink(record);
    }
  }
}

std::vector<std::string> AccumulationResult::table() const {
  std::vector<std::string> lines;
  for (const MethodResult& method : std::span(methods).first(methods.size() - 1)) {
    lines.push_back("\n" + method.name);
    lines.emplace_back(
        "passes     bucket  samples/s    step us  exposed us  of step  samples/s with no communication");
    for (std::size_t index = 0; index < configs.size(); ++index) {
      const Series& series = method.cases[index];
      const Series& alone = methods.back().cases[index];
      std::string& line = lines.emplace_back(
          fmt::format("{:>6} {:>10}", passes(index), format_size(configs[index].strategy.buckets.bytes)));
      if (!series.has_figure()) {
        line += series.why_no_figure();
        continue;
      }
      const double exposed = median(series.exposed_us);
      line +=
          fmt::format(" {:>10.0f} {:>10.0f} {:>11.0f} {:>7.1f}%", samples_per_second(series, configs[index]),
                      series.time_us(), exposed, 100 * exposed / series.time_us());
      if (alone.has_figure()) line += fmt::format(" {:>10.0f}", samples_per_second(alone, configs[index]));
    }
  }
  return lines;
}

}  // namespace lockstep::bench
