// One training step's communication for ResNet-50: 161 tensors, of which two thirds are under 10 KiB.

#include <algorithm>
#include <numeric>
#include <utility>

#include <lockstep/fusion.hpp>

#include "bench/workloads/gradients.hpp"
#include "bench/workloads/workloads.hpp"

namespace lockstep::bench {
namespace {

void time_resnet50(const LaunchTask& task) {
  Launch launch(task, false);
  GradientBenchmark benchmark(launch.comm(), resnet50_tensors());
  benchmark.step = [&] {
    for (const Buffer& tensor : benchmark.tensors()) launch.comm().all_reduce(tensor);
  };
  launch.run(benchmark, "a call for each tensor");
  for (const std::size_t bucket_bytes : {1 << 20, 25 << 20}) {
    Fusion fusion(launch.comm(), benchmark.tensors(), Op::sum, {.bytes = bucket_bytes, .overlap = false});
    benchmark.step = [&] { fusion.wait(); };
    launch.run(benchmark, "fused tensors");
  }
}

}  // namespace

std::vector<std::size_t> resnet50_tensors() {
  std::vector<std::size_t> sizes;
  // A convolution's weights, then its BatchNorm's weights and biases.
  const auto convolution = [&sizes](std::size_t in, std::size_t out, std::size_t side) {
    for (const std::size_t size : {in * out * side * side, out, out}) sizes.push_back(size);
  };
  std::size_t channels = 64;
  std::size_t width = 64;
  convolution(3, channels, 7);
  for (const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      convolution(channels, width, 1);
      convolution(width, width, 3);
      convolution(width, 4 * width, 1);
      if (block == 0) convolution(channels, 4 * width, 1);
      channels = 4 * width;
    }
    width *= 2;
  }
  sizes.push_back(channels * 1000);
  sizes.push_back(1000);
  std::reverse(sizes.begin(), sizes.end());
  return sizes;
}

std::size_t resnet50_bytes() {
  const std::vector<std::size_t> sizes = resnet50_tensors();
  return sizeof(float) * std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
}

std::vector<Buffer> tensors_at(void* data, const std::vector<std::size_t>& sizes, Memory memory) {
  std::vector<Buffer> tensors;
  auto* next = static_cast<float*>(data);
  for (const std::size_t size : sizes) tensors.emplace_back(std::exchange(next, next + size), size, memory);
  return tensors;
}

Workload resnet50_workload() {
  return {.name = "resnet50",
          .summary = "the sum of ResNet-50's gradients, 97.5 MiB in 161 tensors",
          .cases = {"unfused", "fused, 1 MiB", "fused, 25 MiB"},
          .run = time_resnet50,
          .bytes = 256 << 20};
}

}  // namespace lockstep::bench
