// lockstep bench accumulation. In a build without models, train.cpp says that they are missing.

#ifdef LOCKSTEP_HAS_MODELS

#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/training/job_flags.hpp"
#include "lib/text.hpp"
#include "suites/training/accumulation_sweep.hpp"

namespace lockstep::cli {
namespace {

bench::AccumulationSweep parse_accumulation(const Arguments& arguments, TrainingJobFlags& given) {
  Flags flags("lockstep bench accumulation",
              "Times training on synthetic data, against the passes in a window and the size of a bucket.");
  bench::AccumulationSweep sweep;
  std::vector<std::size_t> passes;
  std::vector<std::size_t> bucket_bytes;
  given.add(flags);
  flags.integer("--micro-batch", given.job.config.micro_batch, 1, TrainingConfig::most_batch,
                "Samples in one pass");
  flags.list(
      "--passes", "N", "Passes on each rank in one window (default 1,2,4,8)",
      [&](const std::string& text) { passes.push_back(parse_list_item(text, TrainingConfig::most_batch)); });
  flags.list("--bucket-size", "SIZE", "Sizes of a bucket (default 16K,256K,4M)",
             [&](const std::string& text) { bucket_bytes.push_back(parse_size(text)); });
  flags.integer("--steps", sweep.steps, 1, TrainingConfig::most_steps,
                "Steps in each launch (default: about 0.4 s of them)");
  flags.integer("-N,--launches", sweep.launches, 1, 1000,
                "Launches of each point; the table has their medians");
  flags.parse({arguments.begin() + 1, arguments.end()});
  given.resolve();

  sweep.job = given.job;
  if (!passes.empty()) sweep.passes = passes;
  if (!bucket_bytes.empty()) sweep.bucket_bytes = bucket_bytes;
  bench::check_sweep(sweep);
  return sweep;
}

std::string row_of(const Record& point) {
  const double step = point.number("step_us");
  const double exposed = point.number("exposed_us");
  return fmt::format("{:>6} {:>10} {:>10.0f} {:>10.0f} {:>11.0f} {:>7.1f}%", point.integer("passes"),
                     format_size(point.integer("bucket_bytes")), point.number("samples_per_second"), step,
                     exposed, 100 * exposed / step);
}

}  // namespace

Status bench_accumulation_command(const Arguments& arguments) {
  TrainingJobFlags given;
  const bench::AccumulationSweep sweep = parse_accumulation(arguments, given);
  const Availability library = given.require_method();
  RunFolder run("bench", arguments, given.common);
  run.describe(given.method, library);

  const TrainingConfig& config = sweep.job.config;
  Progress progress;
  progress.print(fmt::format("{} on synthetic data, {} ranks over {}, {} samples a pass, overlap {}",
                             config.model, sweep.job.ranks, given.method.name, config.micro_batch,
                             config.strategy.buckets.overlap ? "on" : "off"));
  progress.print("passes     bucket  samples/s    step us  exposed us  of step");
  const auto take = [&](const Record& point) {
    run.append(point);
    progress.print(row_of(point));
  };
  const Outcome outcome = bench::run_sweep(sweep, take, [&](std::string_view line) { progress.show(line); });
  return given.finish(outcome, "bench", run, progress);
}

}  // namespace lockstep::cli

#endif
