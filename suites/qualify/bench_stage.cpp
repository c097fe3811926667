#include <fmt/core.h>

#include "bench/limits/limits.hpp"
#include "bench/sweep/results.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/qualify/comparisons.hpp"
#include "suites/qualify/stages.hpp"

namespace lockstep::qualify {
namespace {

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

/// NVLink and a rail of InfiniBand are full only at gigabytes. The two buffers leave half the memory to NCCL,
/// and a call should take under two seconds, going by the largest so far.
void time_large_sizes(Qualification& qualification, const Candidate& method, std::uint64_t bytes,
                      double time_us) {
  bench::Comparison comparison = comparison_of(qualification, Seconds(0.05), Seconds(10));
  comparison.methods = {method};
  const int sharers = method.library.gpus == max_ranks ? comparison.ranks : 1;
  const auto in_time = static_cast<std::uint64_t>(static_cast<double>(bytes) * 2e6 / time_us);
  const std::uint64_t last =
      std::min({qualification.gpu_bytes / 4 / sharers, in_time, std::uint64_t{8} << 30});
  if (last < 2 * bytes) return;
  const bench::SweepResult result =
      bench::run_sweep({.range = {.first = 2 * bytes, .last = last}}, comparison);
  bench::write_records(result, qualification.run.sink());
  add_rows(qualification, result.methods, result.labels(),
           [&](std::size_t index) { return summary_of(result, result.methods[index]); });
}

void time_methods(Qualification& qualification) {
  const bench::Comparison comparison = comparison_of(qualification, Seconds(0.05), Seconds(4));
  const bench::SweepResult result = bench::run_sweep(short_sweep(comparison.ranks), comparison);
  bench::write_records(result, qualification.run.sink());
  add_rows(qualification, result.methods, result.labels(),
           [&](std::size_t index) { return summary_of(result, result.methods[index]); });
  for (std::size_t index = 0; index < result.methods.size() && !qualification.interrupted; ++index) {
    const Candidate& method = qualification.methods[index];
    const bench::Series& largest = result.methods[index].cases.back();
    if (method.method.traits.needs_gpus && largest.has_figure())
      time_large_sizes(qualification, method, result.points.back().bytes(), largest.time_us());
  }
  if (qualification.interrupted) return;
  for (const bench::Limit& limit : bench::measure_limits(result.sizes(), comparison.budget))
    qualification.run.append(limit.record());
}

}  // namespace

void bench_stage(Qualification& qualification) {
  qualification.attempt("", [&] { time_methods(qualification); });
}

}  // namespace lockstep::qualify
