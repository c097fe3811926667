// A point's calls as nccl-tests paces and times them: with -z, -I and -C, and in step with the other groups.
#pragma once

#include "bench/perf/program_ranks.hpp"
#include "bench/perf/rows.hpp"
#include "bench/sweep/collective_benchmark.hpp"
#include "lib/device/stopwatch.hpp"

namespace lockstep::bench {

/// What one rank measured. Times are for one call.
struct RankFigures {
  Measurement measurement;
  /// With -C: until the calls had returned, which on a stream is before they have finished.
  double cpu_us = 0;
  /// With -I: in each timed iteration.
  std::vector<double> iterations_us;
};

class PacedBenchmark : public Benchmark {
 public:
  /// Collective over all groups. Times the point, and gives every rank the figures of all.
  static std::vector<RankFigures> measure(const PerfSettings& settings, ProgramRanks& ranks,
                                          const PerfPoint& point, const SweepMemory& memory);

  [[nodiscard]] std::int64_t largest_batch() const override { return batch_; }
  [[nodiscard]] std::int64_t calls_per_iteration() const override { return calls_.calls_per_iteration(); }
  [[nodiscard]] bool on_device() const override { return calls_.on_device(); }
  void begin_timing() override;
  void prepare(std::int64_t iterations) override;
  void run(std::int64_t iterations) override;
  WrongValues verify(std::int64_t iterations) override;

 private:
  PacedBenchmark(const PerfSettings& settings, ProgramRanks& ranks, const PerfPoint& point,
                 const SweepMemory& memory);

  CallVariant variant_for(const PerfPoint& point, const CommStream* stream);
  void attempt(FunctionRef<void()> step);
  [[nodiscard]] bool wants_marks() const {
    return settings_.columns.iterations || settings_.columns.cpu_time;
  }
  void mark();
  void keep_times(std::int64_t iterations);

  const PerfSettings& settings_;
  ProgramRanks& ranks_;
  CollectiveBenchmark calls_;
  std::int64_t batch_;
  /// Why this rank's group cannot make the calls. It still comes to the barriers of the other groups.
  std::string unsupported_;
  /// The start of the last batch, and when each of its iterations had been issued.
  std::vector<Clock::time_point> marks_;
  /// The same moments as a GPU came to them.
  std::optional<device::Stopwatch> stopwatch_;
  std::int64_t left_to_time_ = 0;
  RankFigures figures_;
};

}  // namespace lockstep::bench
