// lockstep bench accumulation, and lockstep bench goodput. In a build without models, train.cpp says that
// they are missing.
#ifdef LOCKSTEP_HAS_MODELS

#include <fmt/core.h>

#include "cli/bench/comparison_flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/training/job_flags.hpp"
#include "lib/text.hpp"
#include "suites/drills/training/goodput.hpp"
#include "suites/training/accumulation_sweep.hpp"

namespace lockstep::cli {
namespace {

void add_timed_training_flags(Flags& flags, ComparisonFlags& given, TrainingConfig& config) {
  given.comparison.launches = 3;
  given.comparison.pin = false;
  given.add(flags);
  add_model_flags(flags, config, given.common);
  flags.integer("--micro-batch", config.micro_batch, 1, TrainingConfig::most_batch, "Samples in one pass");
}

std::string describe_work(const TrainingConfig& config) {
  return fmt::format("{} on synthetic data, {} samples a pass, overlap {}", config.model, config.micro_batch,
                     config.strategy.buckets.overlap ? "on" : "off");
}

bench::AccumulationSweep parse_accumulation(const Arguments& arguments, ComparisonFlags& given) {
  Flags flags("lockstep bench accumulation",
              "Times training on synthetic data, against the passes in a window and the size of a bucket.");
  bench::AccumulationSweep sweep;
  std::vector<std::size_t> passes;
  std::vector<std::size_t> bucket_bytes;
  given.comparison.budget = Seconds(1.2);
  add_timed_training_flags(flags, given, sweep.base);
  flags.list(
      "--passes", "N", "Passes on each rank in one window (default 1,2,4,8)",
      [&](const std::string& text) { passes.push_back(parse_list_item(text, TrainingConfig::most_batch)); });
  flags.list("--bucket-size", "SIZE", "Sizes of a bucket (default 16K,256K,4M)",
             [&](const std::string& text) { bucket_bytes.push_back(parse_size(text)); });
  flags.integer("-n,--steps", given.comparison.iterations, 1, TrainingConfig::most_steps / 2,
                "Timed steps in each launch, in place of --time");
  flags.parse({arguments.begin() + 1, arguments.end()});
  if (!passes.empty()) sweep.passes = passes;
  if (!bucket_bytes.empty()) sweep.bucket_bytes = bucket_bytes;
  sweep.validate(given.common.ranks);
  given.settle();
  return sweep;
}

drill::GoodputSweep parse_goodput(const Arguments& arguments, ComparisonFlags& given) {
  Flags flags(
      "lockstep bench goodput",
      "Kills a training job's workers at a steady rate, and finds the share of its throughput that is left.");
  drill::GoodputSweep sweep;
  std::vector<int> rates;
  given.common.ranks = 3;
  given.common.is_for_one_host = true;
  given.comparison.budget = Seconds(18);
  add_timed_training_flags(flags, given, sweep.base);
  flags.list("--kill-rate", "N", "Kills a minute (default 30)",
             [&](const std::string& text) { rates.push_back(parse_list_item(text, 6000)); });
  flags.parse({arguments.begin() + 1, arguments.end()});
  if (!rates.empty()) sweep.kills_per_minute = rates;
  given.settle();
  sweep.validate(given.comparison);
  return sweep;
}

}  // namespace

Status bench_accumulation_command(const Arguments& arguments) {
  ComparisonFlags given;
  const bench::AccumulationSweep sweep = parse_accumulation(arguments, given);
  RunFolder run("bench", arguments, given.common);
  Progress progress;
  given.announce(run, progress);
  progress.print(describe_work(sweep.base));
  const bench::AccumulationResult result = bench::run_accumulation(sweep, given.comparison);
  result.write_records(run.sink());
  for (const std::string& line : result.table()) progress.print(line);
  return finish_comparison(result.methods, result.labels(), run, progress);
}

Status bench_goodput_command(const Arguments& arguments) {
  ComparisonFlags given;
  const drill::GoodputSweep sweep = parse_goodput(arguments, given);
  RunFolder run("bench", arguments, given.common);
  Progress progress;
  given.announce(run, progress);
  progress.print(describe_work(sweep.base));
  const drill::GoodputResults results = drill::run_goodput(sweep, given.comparison);
  progress.print(fmt::format("\n{}", drill::goodput_heading));
  for (const drill::Goodput& figure : results.figures) {
    run.append(figure.record());
    progress.print(figure.row());
  }
  return finish_comparison(results.methods, sweep.labels(), run, progress);
}

}  // namespace lockstep::cli

#endif
