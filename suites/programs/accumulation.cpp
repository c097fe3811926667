// Google Benchmark cases for accumulation: the time of a step of the mlp, against the passes in it.
#include "suites/programs/launching_main.hpp"
#include "suites/training/accumulation_sweep.hpp"

namespace lockstep::bench {
namespace {

MethodResult time_accumulation(benchmark::State& state, Comparison comparison) {
  comparison.budget = Seconds(0.4);
  const AccumulationSweep sweep{.passes = {static_cast<std::size_t>(state.range(1))},
                                .bucket_bytes = {BucketConfig().bytes}};
  const AccumulationResult result = run_accumulation(sweep, comparison);
  const Series& series = result.methods.front().cases.front();
  const Series& alone = result.methods.back().cases.front();
  if (!alone.has_figure()) return result.methods.back();
  if (series.has_figure()) {
    state.counters["samples_per_second"] = samples_per_second(series, result.configs.front());
    state.counters["alone_samples_per_second"] = samples_per_second(alone, result.configs.front());
    state.counters["exposed_us"] = series.exposed_us.front();
  }
  return result.methods.front();
}

void add_cases(Cases& cases) {
  cases.add("accumulation", {"ranks", "passes"}, {{2}, {1, 2, 4, 8, 16}}, time_accumulation);
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) {
  return lockstep::bench::Cases::run(argc, argv, lockstep::bench::add_cases);
}
