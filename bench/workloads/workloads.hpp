// Benchmarks of whole jobs that training gives a library, where a sweep times one call.
#pragma once

#include "bench/timing/comparison.hpp"

namespace lockstep::bench {

/// A row of all_workloads().
struct Workload {
  std::string name;
  std::string summary;
  /// In the order in which `run` times them.
  std::vector<std::string> cases;
  void (*run)(const LaunchTask& task);
  /// What each rank allocates, at most.
  std::uint64_t bytes = 0;
  /// It makes asynchronous calls, whose thread must be free to take another core.
  bool overlaps = false;
  /// A launch can time it only once.
  bool once = false;
  /// It compares the launcher's clock with the ranks'.
  bool is_for_one_host = false;
  /// It needs a method that takes device buffers.
  bool on_device = false;
  /// What a method's times in microseconds, one for each case, come to.
  std::string (*conclude)(std::span<const double> times) = nullptr;
};

Workload resnet50_workload();
Workload device_workload();
Workload overlap_workload();
Workload startup_workload();
std::vector<Workload> all_workloads();

/// The sizes of ResNet-50's parameter tensors in elements, from the last layer to the first.
std::vector<std::size_t> resnet50_tensors();
/// Of those float32 tensors together.
std::size_t resnet50_bytes();
/// Float32 tensors of these sizes, which lie end to end from `data`.
std::vector<Buffer> tensors_at(void* data, const std::vector<std::size_t>& sizes, Memory memory);

std::vector<MethodResult> run_workload(const Workload& workload, const Comparison& comparison);

struct WorkloadTask {
  static constexpr std::string_view name = "workload";
  LaunchTask launch;
  std::string workload;
};
void workload_worker(const WorkloadTask& task);

/// `workload` records.
void write_records(const Workload& workload, std::span<const MethodResult> methods, int ranks,
                   const RecordSink& sink);
std::vector<std::string> workload_table(const Workload& workload, std::span<const MethodResult> methods);

}  // namespace lockstep::bench
