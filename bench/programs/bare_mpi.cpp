// Holds the harness's timing of MPI_Allreduce to that of a bare loop. The two take turns in one process,
// since times move more between launches than they could differ.
//   lockstep run --method mpi --pin -- build/bin/bench_bare_mpi

#define OMPI_SKIP_MPICXX
#include <fmt/core.h>
#include <mpi.h>

#include "bench/sweep/collective_benchmark.hpp"
#include "bench/timing/statistics.hpp"

namespace lockstep::bench {
namespace {

constexpr int turns = 41;

/// As OSU's and Intel's benchmarks do it: the same buffers each time, and a barrier between calls.
double bare_loop_us(const SweepMemory& memory, int count, std::int64_t calls) {
  std::vector<double> times(calls);
  for (double& time : times) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    MPI_Allreduce(memory.inputs(), memory.outputs(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    time = 1e6 * (MPI_Wtime() - start);
  }
  return median(times);
}

double mean_over_ranks(Communicator& comm, double value) {
  comm.all_reduce(Buffer(&value, 1));
  return value / comm.size();
}

int compare_loops() {
  Communicator comm = Communicator::from_environment({.threads = false});
  if (comm.method() != "mpi") {
    fmt::print(stderr, "start this with: lockstep run --method mpi --pin -- bench_bare_mpi\n");
    return 2;
  }
  Watchdog watchdog(watchdog_timeout(Seconds(60)));
  Timer timer(comm, watchdog);
  const Sweep sweep{.range = {.first = 1 << 10, .last = 4 << 20, .factor = 4}, .mode = {.fresh = false}};
  const std::vector<Point> points = sweep.points(comm.size());
  const SweepMemory memory(comm, points, sweep.mode);
  if (comm.rank() == 0) fmt::print("{:>9} {:>10} {:>10}  ratio\n", "bytes", "bare us", "harness us");
  for (const Point& point : points) {
    const std::int64_t calls =
        std::clamp<std::int64_t>((4 << 20) / static_cast<std::int64_t>(point.bytes()), 5, 200);
    CollectiveBenchmark benchmark(comm, point, sweep.mode, memory);
    std::vector<double> bare, harness, ratios;
    for (int turn = 0; turn < turns; ++turn) {
      const Measurement ours = timer.measure(benchmark, {.warmups = 1, .timed = calls}, point.text());
      if (ours.wrong.count > 0) return 1;
      harness.push_back(mean_over_ranks(comm, ours.median_us));
      bare.push_back(mean_over_ranks(comm, bare_loop_us(memory, static_cast<int>(point.count), calls)));
      ratios.push_back(harness.back() / bare.back());
    }
    const Interval interval = median_interval(ratios);
    if (comm.rank() == 0) {
      fmt::print("{:9} {:10.2f} {:10.2f}  {:.3f} ({:.3f} - {:.3f})\n", point.bytes(), median(bare),
                 median(harness), median(ratios), interval.low, interval.high);
    }
  }
  return 0;
}

}  // namespace
}  // namespace lockstep::bench

int main() {
  try {
    return lockstep::bench::compare_loops();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
