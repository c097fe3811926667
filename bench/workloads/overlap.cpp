// Whether an asynchronous all_reduce goes on while the caller computes.

#include <fmt/core.h>

#include "bench/workloads/gradients.hpp"
#include "bench/workloads/workloads.hpp"

namespace lockstep::bench {
namespace {

constexpr std::size_t elements = 4 << 20;
constexpr int arithmetic_steps = 4'000'000;

/// A fixed amount of arithmetic that touches no memory. A timed wait would hide the time that a progress
/// thread takes from its core.
void compute() {
  volatile double kept = 1;
  double value = kept;
  for (int step = 0; step < arithmetic_steps; ++step) value = value * 0.999 + 1;
  kept = value;
}

/// The arithmetic alone.
class ComputeBenchmark : public Benchmark {
 public:
  void prepare(std::int64_t /*iterations*/) override {}
  void run(std::int64_t /*iterations*/) override { compute(); }
  WrongValues verify(std::int64_t /*iterations*/) override { return {}; }
};

void time_overlap(const LaunchTask& task) {
  Launch launch(task, true);
  ComputeBenchmark computing;
  launch.run(computing, "computing");
  GradientBenchmark benchmark(launch.comm(), {elements});
  benchmark.step = [&] { launch.comm().all_reduce(benchmark.tensors().front()); };
  launch.run(benchmark, "communicating");
  benchmark.step = [&] {
    Request request = launch.comm().async().all_reduce(benchmark.tensors().front());
    compute();
    request.wait();
  };
  launch.run(benchmark, "computing and communicating");
}

std::string conclude(std::span<const double> times) {
  const double saved = times[0] + times[1] - times[2];
  return fmt::format("overlap hides {:.0f}% of the shorter part",
                     100 * std::clamp(saved / std::min(times[0], times[1]), 0.0, 1.0));
}

}  // namespace

Workload overlap_workload() {
  return {.name = "overlap",
          .summary = "arithmetic beside an all_reduce of 16 MiB",
          .cases = {"compute", "communicate", "both at once"},
          .run = time_overlap,
          .bytes = 64 << 20,
          .overlaps = true,
          .conclude = conclude};
}

}  // namespace lockstep::bench
