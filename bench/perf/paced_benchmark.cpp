#include "bench/perf/paced_benchmark.hpp"

#include "bench/perf/hypercube.hpp"

namespace lockstep::bench {
namespace {

double microseconds_between(Clock::time_point start, Clock::time_point end) {
  return Seconds(end - start).count() * 1e6;
}

}  // namespace

std::vector<RankFigures> PacedBenchmark::measure(const PerfSettings& settings, ProgramRanks& ranks,
                                                 const PerfPoint& point, const SweepMemory& memory) {
  PacedBenchmark benchmark(settings, ranks, point, memory);
  const Measurement measurement = ranks.timer().measure(benchmark, settings.repetitions, point.text());
  benchmark.figures_.measurement = measurement;
  if (!benchmark.unsupported_.empty()) benchmark.figures_.measurement.unsupported = benchmark.unsupported_;
  return ranks.all_gather(benchmark.figures_);
}

PacedBenchmark::PacedBenchmark(const PerfSettings& settings, ProgramRanks& ranks, const PerfPoint& point,
                               const SweepMemory& memory)
    : settings_(settings),
      ranks_(ranks),
      calls_(ranks.comm(), point, settings.sweep.mode, memory, variant_for(point, memory.comm_stream())),
      batch_(calls_.largest_batch()) {
  // Groups of different sizes may have room for different batches, and must meet at the same barriers.
  if (ranks.is_split()) batch_ = std::ranges::min(ranks.all_gather(batch_));
  marks_.reserve(batch_ + 1);
  const CommStream* stream = memory.comm_stream();
  // Where a barrier follows each iteration, the host has waited for it and can time it.
  if (settings.columns.iterations && settings.sweep.mode.back_to_back && stream != nullptr &&
      stream->has_streams()) {
    stopwatch_.emplace(stream->stream(), batch_ + 1);
  }
}

CallVariant PacedBenchmark::variant_for(const PerfPoint& point, const CommStream* stream) {
  CallVariant variant{.prescale = point.prescale};
  if (settings_.is_hypercube) {
    variant.stand_in = [rank = ranks_.comm().rank(), size = point.ranks, stream](Operations<void>& calls,
                                                                                 const CallArguments& given) {
      gather_by_hypercube(calls, given, rank, size, stream);
    };
  }
  if (wants_marks() && settings_.sweep.mode.back_to_back) variant.on_issued = [this] { mark(); };
  return variant;
}

void PacedBenchmark::attempt(FunctionRef<void()> step) {
  try {
    if (unsupported_.empty()) step();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported || !ranks_.is_split()) throw;
    unsupported_ = error.what();
  }
}

void PacedBenchmark::mark() {
  marks_.push_back(Clock::now());
  if (stopwatch_) stopwatch_->mark();
}

void PacedBenchmark::begin_timing() {
  calls_.begin_timing();
  left_to_time_ = settings_.repetitions.timed;
}

void PacedBenchmark::prepare(std::int64_t iterations) {
  attempt([&] { calls_.prepare(iterations); });
  marks_.clear();
  // The groups share the network, so their calls must run at the same time.
  if (ranks_.is_split()) ranks_.barrier();
}

void PacedBenchmark::run(std::int64_t iterations) {
  attempt([&] {
    if (wants_marks()) mark();
    calls_.run(iterations);
  });
  if (settings_.blocking == Blocking::timed_barrier) ranks_.barrier();
  if (wants_marks() && !settings_.sweep.mode.back_to_back) mark();
}

WrongValues PacedBenchmark::verify(std::int64_t iterations) {
  WrongValues wrong;
  attempt([&] {
    if (!marks_.empty()) keep_times(iterations);
    wrong = calls_.verify(iterations);
  });
  return wrong;
}

void PacedBenchmark::keep_times(std::int64_t iterations) {
  std::vector<double> laps = stopwatch_ ? stopwatch_->take_laps() : std::vector<double>();
  if (left_to_time_ == 0) return;
  left_to_time_ -= iterations;
  const auto calls = static_cast<double>(calls_per_iteration());
  figures_.cpu_us += microseconds_between(marks_.front(), marks_.back()) / calls /
                     static_cast<double>(settings_.repetitions.timed);
  if (!settings_.columns.iterations) return;
  for (std::size_t end = 1; !stopwatch_ && end < marks_.size(); ++end)
    laps.push_back(microseconds_between(marks_[end - 1], marks_[end]));
  for (const double lap : laps) figures_.iterations_us.push_back(lap / calls);
}

}  // namespace lockstep::bench
