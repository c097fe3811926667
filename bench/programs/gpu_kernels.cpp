// Holds the fill, verify and pack kernels to a device-to-device copy, in bytes read and written a second.
//   bench_gpu_kernels [SIZE | --count]
// --count only prints how many GPUs the kernels can use.

#include <fmt/core.h>

#include "bench/sweep/device_patterns.hpp"
#include "bench/timing/statistics.hpp"
#include "bench/workloads/workloads.hpp"
#include "lib/device/kernels.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

constexpr double target = 0.8;

/// Times each kernel in turns with a plain copy, and prints a row for it.
class KernelTimer {
 public:
  explicit KernelTimer(std::size_t bytes)
      : bytes_(bytes), in_(stream_.gpu(), bytes + device::vector_bytes), out_(stream_.gpu(), in_.size()) {
    stream_.zero(in_.data(), in_.size());
    fmt::print("{}, buffers of {}\n{:<32}{:>10}{:>10}  ratio\n", stream_.gpu().properties().name,
               format_size(bytes), "", "GB/s", "copy GB/s");
  }

  void time_patterns(DataType type, std::size_t offset) {
    const ValuePattern pattern = ValuePattern::of_bits(type);
    DevicePatterns patterns(stream_, pattern, pattern);
    const std::size_t count = bytes_ / size_of(type);
    std::byte* const data = in_.data() + offset * size_of(type);
    const std::string name = fmt::format("{}{}", name_of(type), offset == 0 ? "" : ", unaligned");
    compare_with_copy("fill " + name, bytes_, [&] { patterns.write(data, count, 1); });
    compare_with_copy("verify " + name, bytes_, [&] { patterns.compare(data, count, 1); });
    const WrongValues wrong = patterns.finish();
    if (wrong.count != 0) fail(ErrorCode::mismatch, "verify disagrees with fill: {}", wrong.first);
  }

  /// ResNet-50's tensors, over and over, as far as the buffers reach.
  void time_packing(DataType wire, double factor) {
    const std::vector<std::size_t> sizes = resnet50_tensors();
    std::vector<device::Move> moves;
    const std::size_t count = bytes_ / sizeof(float);
    for (std::size_t at = 0; at < count; at += moves.back().count) {
      moves.push_back({out_.data() + at * size_of(wire), in_.data() + at * sizeof(float),
                       std::min(sizes[moves.size() % sizes.size()], count - at)});
    }
    compare_with_copy(fmt::format("pack {}{}", factor == 1 ? "" : "and scale to ", name_of(wire)),
                      bytes_ + count * size_of(wire),
                      [&] { device::convert(stream_, moves, wire, DataType::float32, factor); });
  }

 private:
  double seconds_for(FunctionRef<void()> enqueue) {
    constexpr int launches = 10;
    stream_.wait();
    const auto start = Clock::now();
    for (int launch = 0; launch < launches; ++launch) enqueue();
    stream_.spin();
    return seconds_since(start) / launches;
  }

  void compare_with_copy(const std::string& name, std::size_t traffic, FunctionRef<void()> enqueue) {
    constexpr int turns = 9;
    std::vector<double> ours, copies, ratios;
    for (int turn = 0; turn < turns; ++turn) {
      copies.push_back(2e-9 * static_cast<double>(bytes_) /
                       seconds_for([&] { stream_.copy(out_.data(), in_.data(), bytes_); }));
      ours.push_back(1e-9 * static_cast<double>(traffic) / seconds_for(enqueue));
      ratios.push_back(ours.back() / copies.back());
    }
    fmt::print("{:<32}{:10.1f}{:10.1f}  {:.2f}{}\n", name, median(ours), median(copies), median(ratios),
               median(ratios) < target ? "  MISSED" : "");
  }

  device::Stream stream_{device::Gpu(0), Seconds(60)};
  std::size_t bytes_;
  device::Allocation in_;
  device::Allocation out_;
};

void time_kernels(std::size_t bytes) {
  if (bytes < 1024 || bytes % 8 != 0) refuse("give a size of at least 1K that is a multiple of 8");
  KernelTimer timer(bytes);
  timer.time_patterns(DataType::uint8, 0);
  timer.time_patterns(DataType::float32, 1);
  timer.time_patterns(DataType::float32, 0);
  timer.time_packing(DataType::float32, 1);
  timer.time_packing(DataType::bfloat16, 0.5);
  timer.time_packing(DataType::float16, 0.5);
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) {
  using lockstep::ErrorCode;
  try {
    if (argc > 1 && std::string_view(argv[1]) == "--count") {
      fmt::print("{}\n", lockstep::device::count_gpus());
      return 0;
    }
    // Far more than a GPU's cache.
    lockstep::bench::time_kernels(lockstep::parse_size(argc > 1 ? argv[1] : "1G"));
    return 0;
  } catch (const lockstep::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.code() == ErrorCode::unsupported ? 77 : error.code() == ErrorCode::invalid_argument ? 2 : 1;
  }
}
