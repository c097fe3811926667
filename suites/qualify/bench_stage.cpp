#include <fmt/core.h>

#include "bench/limits/limits.hpp"
#include "bench/sweep/results.hpp"
#include "bench/timing/problems.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/qualify/stages.hpp"

namespace lockstep::qualify {
namespace {

constexpr Seconds time_for_each_method{4};

/// Goes no further than leaves most of the memory free.
bench::Sweep short_sweep(int ranks) {
  bench::Sweep sweep{.range = {.first = 4, .last = 16 << 20, .factor = 4}};
  sweep.range.last = std::clamp<std::uint64_t>(available_memory() / 8 / ranks, 1024, sweep.range.last);
  return sweep;
}

std::string summary_of(const bench::SweepResult& result, const bench::MethodResult& method_result) {
  const bench::Point& small = result.points.front();
  const bench::Point& large = result.points.back();
  return fmt::format("all_reduce takes {:.2f} us at {}, and reaches {:.2f} GB/s at {}",
                     method_result.cases.front().time_us(), format_size(small.bytes()),
                     large.bus_bandwidth(method_result.cases.back().time_us()), format_size(large.bytes()));
}

void time_methods(Qualification& qualification) {
  const JobSettings& job = qualification.settings.job;
  bench::Comparison comparison{
      .ranks = job.ranks, .cluster = job.cluster, .launches = 5, .budget = Seconds(0.05)};
  for (const Method& method : qualification.methods)
    comparison.methods.push_back({method.name, job.options_for(method)});
  comparison.time_limit = time_for_each_method * comparison.methods.size();
  comparison.on_progress = [&](const std::string& text) {
    qualification.callbacks.on_progress("bench " + text);
  };

  const bench::SweepResult result = bench::run_sweep(short_sweep(job.ranks), comparison);
  bench::write_records(result, qualification.run.sink());
  for (const bench::MethodResult& method_result : result.methods) {
    const bench::Problems problems = problems_of(method_result, result.labels());
    for (const std::string& reason : problems.left_out) qualification.skip(method_result.name, reason);
    for (const std::string& failure : problems.failures)
      qualification.fail_and_record(method_result.name, failure);
    if (problems.failures.empty() && method_result.cases.front().has_figure() &&
        method_result.cases.back().has_figure()) {
      qualification.pass(method_result.name, summary_of(result, method_result));
    }
  }
  qualification.interrupted = bench::was_interrupted(result.methods);
  if (qualification.interrupted) return;
  for (const bench::Limit& limit : bench::measure_limits(result.sizes(), comparison.budget))
    qualification.run.append(limit.record());
}

}  // namespace

void bench_stage(Qualification& qualification) {
  qualification.attempt("", [&] { time_methods(qualification); });
}

}  // namespace lockstep::qualify
