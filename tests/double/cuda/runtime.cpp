// The functions of CUDA's runtime that the device module and the tests call.

#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "tests/double/cuda/devices.hpp"
#include "tests/double/cuda/memory.hpp"
#include "tests/double/cuda/streams.hpp"
#include "tests/double/script.hpp"

namespace doubles = lockstep::doubles;

namespace {

/// Unlike the driver, the runtime takes the first device if the thread has chosen none.
int runtimes_device() { return doubles::current_device() = std::max(doubles::current_device(), 0); }

doubles::Stream& runtimes_stream(cudaStream_t handle) {
  runtimes_device();
  return doubles::Stream::of(handle);
}

struct TimedEvent : doubles::Event {
  bool keeps_time = false;
  /// When its stream came to it.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

TimedEvent& event_at(cudaEvent_t handle) { return *reinterpret_cast<TimedEvent*>(handle); }
doubles::Graph& graph_at(void* handle) { return *static_cast<doubles::Graph*>(handle); }

template <class Action>
cudaError_t succeeds(const Action& action) {
  action();
  return cudaSuccess;
}

cudaError_t free_after_work(void* memory) {
  doubles::Stream::synchronize_device(runtimes_device());
  if (memory != nullptr) doubles::release(memory);
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "an error of the double's";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = doubles::device_count();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}
cudaError_t cudaGetDevice(int* device) {
  return succeeds([&] { *device = std::max(doubles::current_device(), 0); });
}
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= doubles::device_count()) return cudaErrorInvalidDevice;
  return succeeds([&] { doubles::current_device() = device; });
}
cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return succeeds([&] { std::snprintf(text, length, "%s", doubles::bus_id(device).c_str()); });
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "%s", doubles::gpu_name);
  properties->major = doubles::capability() / 10;
  properties->minor = doubles::capability() % 10;
  properties->multiProcessorCount = 1;
  properties->maxThreadsPerMultiProcessor = 512;
  return cudaSuccess;
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return succeeds(
      [&] { *free = *total = std::stoul(lockstep::doubles::variable("LOCKSTEP_DOUBLE_MIB", "2048")) << 20; });
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = doubles::allocate_device(bytes, runtimes_device());
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  *memory = doubles::allocate_pinned(bytes);
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}
cudaError_t cudaFree(void* memory) { return free_after_work(memory); }
cudaError_t cudaFreeHost(void* memory) { return free_after_work(memory); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return succeeds([&] { doubles::copy_on(runtimes_stream(stream), to, from, bytes); });
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return succeeds([&] {
    runtimes_stream(stream).push([=] { std::memset(doubles::locate(to, bytes).view, value, bytes); });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return succeeds([&] { *stream = doubles::Stream::create(runtimes_device()); });
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return succeeds([&] { runtimes_stream(stream).destroy(); });
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtimes_stream(stream).is_idle() ? cudaSuccess : cudaErrorNotReady;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return succeeds([&] { runtimes_stream(stream).synchronize(); });
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return succeeds([&] { runtimes_stream(stream).push([=] { function(data); }); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const bool keeps_time = (flags & cudaEventDisableTiming) == 0;
  return succeeds([&] { *event = reinterpret_cast<cudaEvent_t>(new TimedEvent{{}, keeps_time}); });
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return succeeds([&] { delete &event_at(event); });
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (TimedEvent& own = event_at(event); own.keeps_time) {
    own.time = std::make_shared<std::chrono::steady_clock::time_point>();
    runtimes_stream(stream).push([time = own.time] { *time = std::chrono::steady_clock::now(); });
  }
  return succeeds([&] { runtimes_stream(stream).record(event_at(event)); });
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t earlier, cudaEvent_t later) {
  for (const TimedEvent* event : {&event_at(earlier), &event_at(later)}) {
    if (!event->time || !event->mark) return cudaErrorInvalidResourceHandle;
    if (!*event->mark) return cudaErrorNotReady;
  }
  const std::chrono::duration<float, std::milli> span = *event_at(later).time - *event_at(earlier).time;
  return succeeds([&] { *milliseconds = span.count(); });
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return succeeds([&] { runtimes_stream(stream).await(event_at(event)); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return succeeds([&] { runtimes_stream(stream).begin_capture(); });
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return succeeds([&] {
    *graph = reinterpret_cast<cudaGraph_t>(new doubles::Graph(runtimes_stream(stream).end_capture()));
  });
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return succeeds([&] { *made = reinterpret_cast<cudaGraphExec_t>(new doubles::Graph(graph_at(graph))); });
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  for (const doubles::Task& task : graph_at(graph)) runtimes_stream(stream).push(task);
  return cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return succeeds([&] { delete &graph_at(graph); });
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  return succeeds([&] { delete &graph_at(graph); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
