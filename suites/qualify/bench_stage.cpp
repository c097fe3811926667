#include <fmt/core.h>

#include <bit>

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

/// NVLink and a rail of InfiniBand are full only at gigabytes. The two buffers leave half the memory to NCCL.
bench::Sweep gpu_sweep(std::uint64_t free_bytes) {
  const auto last =
      std::clamp<std::uint64_t>(std::bit_floor(free_bytes / 4), 16 << 20, std::uint64_t{8} << 30);
  return {.range = {.first = 4, .last = last}};
}

std::string summary_of(const bench::SweepResult& result, const bench::MethodResult& method_result) {
  const bench::Point& small = result.points.front();
  const bench::Point& large = result.points.back();
  return fmt::format("all_reduce takes {:.2f} us at {}, and reaches {:.2f} GB/s at {}",
                     method_result.cases.front().time_us(), format_size(small.bytes()),
                     large.bus_bandwidth(method_result.cases.back().time_us()), format_size(large.bytes()));
}

/// Those with GPUs, or those without.
void time_methods(Qualification& qualification, bool on_gpus) {
  bench::Comparison comparison = comparison_of(qualification, Seconds(0.05), Seconds(on_gpus ? 30 : 4));
  std::erase_if(comparison.methods, [&](const MethodVariant& method) {
    return find_method(method.options).traits.needs_gpus != on_gpus;
  });
  if (comparison.methods.empty()) return;
  const bench::Sweep sweep = on_gpus ? gpu_sweep(qualification.gpu_bytes) : short_sweep(comparison.ranks);
  const bench::SweepResult result = bench::run_sweep(sweep, comparison);
  bench::write_records(result, qualification.run.sink());
  add_rows(qualification, result.methods, result.labels(),
           [&](std::size_t index) { return summary_of(result, result.methods[index]); });
  if (qualification.interrupted || on_gpus) return;
  for (const bench::Limit& limit : bench::measure_limits(result.sizes(), comparison.budget))
    qualification.run.append(limit.record());
}

}  // namespace

void bench_stage(Qualification& qualification) {
  for (const bool on_gpus : {false, true})
    qualification.attempt("", [&] { time_methods(qualification, on_gpus); });
}

}  // namespace lockstep::qualify
