// Google Benchmark cases for the collectives: COLLECTIVE/BYTES, on float32. Start it as any other program:
//   lockstep run --ranks 2 --method shm -- bench_collectives
// Every rank runs each case with the same times, so all choose the same iterations. Rank 0 reports.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "bench/perf/program_ranks.hpp"
#include "bench/sweep/collective_benchmark.hpp"

namespace lockstep::bench {
namespace {

/// For every rank but rank 0.
class SilentReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

/// False if a result was wrong.
bool time_case(benchmark::State& state, ProgramRanks& group, Collective collective) {
  Point point{.collective = collective, .ranks = group.comm().size(), .count = 1};
  point.count =
      std::max<std::size_t>(state.range(0) / point.bytes(), collective == Collective::barrier ? 0 : 1);
  const Mode mode;
  const SweepMemory memory(group.comm(), {&point, 1}, mode);
  CollectiveBenchmark benchmark(group.comm(), point, mode, memory);
  std::vector<double> times;
  for (const Measurement& rank :
       group.measure(benchmark, {.warmups = 2, .timed = state.max_iterations}, point.text())) {
    if (!rank.unsupported.empty() || rank.wrong.count > 0) {
      state.SkipWithError((rank.unsupported + rank.wrong.first).c_str());
      return rank.wrong.count == 0;
    }
    times.push_back(rank.mean_us);
  }
  const double time_us = combine(times, RankAverage::mean);
  for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(time_us / 1e6);
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(point.bytes()));
  state.counters["ranks"] = point.ranks;
  state.counters["bytes"] = static_cast<double>(point.bytes());
  state.counters["busbw"] = point.bus_bandwidth(time_us);
  return true;
}

int run(int argc, char** argv) {
  ProgramRanks group({.threads = false});
  const bool reports = group.comm().rank() == 0;
  std::vector<char*> words(argv, argv + argc);
  std::erase_if(words,
                [&](std::string_view word) { return !reports && word.starts_with("--benchmark_out"); });
  int count = static_cast<int>(words.size());
  benchmark::Initialize(&count, words.data());
  if (benchmark::ReportUnrecognizedArguments(count, words.data())) return 2;
  benchmark::AddCustomContext("method", group.comm().method());

  bool right = true;
  for (const Collective collective : all_collectives) {
    const auto body = [&, collective](benchmark::State& state) {
      right = time_case(state, group, collective) && right;
    };
    auto* cases = benchmark::RegisterBenchmark(std::string(name_of(collective)).c_str(), body);
    cases->UseManualTime()->Unit(benchmark::kMicrosecond);
    collective == Collective::barrier ? cases->Arg(0) : cases->RangeMultiplier(16)->Range(256, 16 << 20);
  }
  SilentReporter silent;
  benchmark::RunSpecifiedBenchmarks(reports ? nullptr : &silent);
  benchmark::Shutdown();
  group.wait_for_all();
  return right ? 0 : 1;
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) {
  try {
    return lockstep::bench::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench_collectives: {}\n", error.what());
    return 1;
  }
}
