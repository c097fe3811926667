// For Google Benchmark programs that start their own ranks. An iteration is one launch, so use
// --benchmark_repetitions for more, and --benchmark_filter to pick methods.
#pragma once

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "bench/timing/problems.hpp"
#include "lib/fail.hpp"
#include "suites/common/job_settings.hpp"
#include "suites/workers/workers.hpp"

namespace lockstep::bench {

/// What the cases of such a program share.
class Cases {
 public:
  /// Registers NAME/METHOD for each available engine's default. `time` gets a comparison of that method
  /// alone, with one launch and the case's first argument as its ranks.
  void add(const std::string& name, const std::vector<std::string>& argument_names,
           const std::vector<std::vector<std::int64_t>>& arguments,
           const std::function<MethodResult(benchmark::State&, Comparison)>& time) {
    for (const Candidate& method : methods_) {
      if (!method.library.available) continue;
      const auto body = [this, method, time](benchmark::State& state) {
        const MethodResult result =
            time(state, {.methods = {method}, .ranks = static_cast<int>(state.range(0)), .launches = 1});
        report(state, result);
      };
      benchmark::RegisterBenchmark(fmt::format("{}/{}", name, method.name).c_str(), body)
          ->ArgNames(argument_names)
          ->ArgsProduct(arguments)
          ->Iterations(1)
          ->UseManualTime()
          ->Unit(benchmark::kMillisecond);
    }
  }

  /// A program's main().
  static int run(int argc, char** argv, void (*add_all)(Cases& cases)) {
    try {
      if (argc == 4 && std::string_view(argv[1]) == "worker") return run_worker(argv[2], argv[3]), 0;
      benchmark::Initialize(&argc, argv);
      if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
      Cases cases;
      add_all(cases);
      benchmark::RunSpecifiedBenchmarks();
      benchmark::Shutdown();
      return cases.has_failed_ ? 1 : 0;
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}: {}\n", argv[0], error.what());
      return 1;
    }
  }

 private:
  void report(benchmark::State& state, const MethodResult& result) {
    if (result.outcome.kind == Outcome::Kind::interrupted) fail(ErrorCode::aborted, "interrupted");
    const Problems problems = problems_of(result, {"this case"});
    has_failed_ = has_failed_ || !problems.failures.empty();
    if (!problems.failures.empty()) return state.SkipWithError(problems.failures.front().c_str());
    const Series& series = result.cases.front();
    if (!series.has_figure()) return state.SkipWithError(series.unsupported.c_str());
    for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(series.time_us() / 1e6);
  }

  std::vector<Candidate> methods_ = JobSettings().probed(JobSettings().chosen_methods());
  bool has_failed_ = false;
};

}  // namespace lockstep::bench
