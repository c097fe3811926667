// ResNet-50's gradients, fused and accumulated on the GPU. They are written and verified there too.

#include <fmt/core.h>

#include <lockstep/accumulator.hpp>

#include "bench/sweep/device_patterns.hpp"
#include "bench/workloads/workloads.hpp"
#include "collectives/training/comm_stream.hpp"

namespace lockstep::bench {
namespace {

/// A benchmark whose `step` must sum the tensors over the ranks, `passes` times over, in place.
class DeviceGradientBenchmark : public Benchmark {
 public:
  /// The values suit bfloat16, so that with passes that are a power of two, every way of summing is exact.
  DeviceGradientBenchmark(const Communicator& comm, const CommStream& comm_stream, int passes)
      : comm_stream_(comm_stream),
        patterns_(comm_stream.stream(),
                  ValuePattern::of_input(DataType::bfloat16, Op::sum, comm.rank(), comm.size()).widened(1),
                  ValuePattern::of_result(DataType::bfloat16, Op::sum, comm.size())
                      .widened(static_cast<float>(passes))),
        memory_(comm_stream.gpu(), count_ * sizeof(float)),
        tensors_(tensors_at(memory_.data(), resnet50_tensors(), Memory::device)) {}

  [[nodiscard]] const std::vector<Buffer>& tensors() const { return tensors_; }

  [[nodiscard]] bool on_device() const override { return true; }
  void prepare(std::int64_t /*iterations*/) override {
    patterns_.write(memory_.data(), count_, ++phase_);
    comm_stream_.wait();
  }
  void run(std::int64_t /*iterations*/) override { step(); }
  WrongValues verify(std::int64_t /*iterations*/) override {
    patterns_.compare(memory_.data(), count_, phase_);
    return patterns_.finish();
  }

  std::function<void()> step;

 private:
  const CommStream& comm_stream_;
  DevicePatterns patterns_;
  std::size_t count_ = resnet50_bytes() / sizeof(float);
  device::Allocation memory_;
  std::vector<Buffer> tensors_;
  std::size_t phase_ = 0;
};

void time_fusion(Launch& launch, const CommStream& comm_stream, const BucketOptions& buckets) {
  DeviceGradientBenchmark benchmark(launch.comm(), comm_stream, 1);
  benchmark.step = [&] {
    for (const Buffer& tensor : benchmark.tensors()) comm_stream.all_reduce(tensor, Op::sum);
    comm_stream.wait();
  };
  launch.run(benchmark, "a call for each tensor");
  for (const Compression wire : {Compression::none, Compression::bfloat16}) {
    Fusion fusion(launch.comm(), benchmark.tensors(), Reduction().compressed(wire), buckets);
    benchmark.step = [&] { fusion.wait(); };
    launch.run(benchmark, "fused tensors");
  }
}

void time_accumulation(Launch& launch, const CommStream& comm_stream, const AccumulatorOptions& options) {
  DeviceGradientBenchmark benchmark(launch.comm(), comm_stream, options.passes);
  Accumulator accumulator(launch.comm(), benchmark.tensors(), options);
  benchmark.step = [&] {
    do accumulator.begin_pass();
    while (accumulator.end_pass() == Accumulator::Window::open);
  };
  launch.run(benchmark, "accumulating");
}

void time_on_device(const LaunchTask& task) {
  Launch launch(task, false);
  const CommStream comm_stream = CommStream::for_worker(launch.comm());
  const BucketOptions buckets{.bytes = 25 << 20, .stream = comm_stream.stream().handle()};
  time_fusion(launch, comm_stream, buckets);
  for (const int passes : {1, 4})
    time_accumulation(launch, comm_stream, {.passes = passes, .average = false, .buckets = buckets});
  time_accumulation(launch, comm_stream, {.passes = 4, .average = false, .exact = true, .buckets = buckets});
}

std::string conclude_on_device(std::span<const double> times) {
  return fmt::format("each further pass of a window costs {:.3f} ms", (times[4] - times[3]) / 3 / 1e3);
}

}  // namespace

Workload device_workload() {
  return {.name = "resnet50-gpu",
          .summary = "ResNet-50's gradients on the GPU, summed and accumulated in buckets of 25 MiB",
          .cases = {"unfused", "fused", "fused, bfloat16", "1 pass", "4 passes", "4 passes, exact"},
          .run = time_on_device,
          .on_device = true,
          .conclude = conclude_on_device};
}

}  // namespace lockstep::bench
