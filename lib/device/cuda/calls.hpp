// A Runtime's calls to CUDA, but for the launch of a kernel. Any C++ compiler takes this part.
#pragma once

#include <cuda_runtime_api.h>

#include <cstring>

#include "lib/device/runtime.hpp"

namespace lockstep::device {

class CudaCalls : public Runtime {
 public:
  Failure count_devices(int* count) override { return failure(cudaGetDeviceCount(count)); }
  Failure make_current(int device) override { return failure(cudaSetDevice(device)); }

  Failure describe(Properties* properties) override {
    int device = 0;
    cudaDeviceProp all{};
    std::size_t free = 0;
    std::size_t total = 0;
    if (const Failure failed = failure(cudaGetDevice(&device))) return failed;
    if (const Failure failed = failure(cudaGetDeviceProperties(&all, device))) return failed;
    if (const Failure failed = failure(cudaMemGetInfo(&free, &total))) return failed;
    static_assert(sizeof all.name == sizeof properties->name);
    std::memcpy(properties->name, all.name, sizeof all.name);
    properties->free_bytes = free;
    return failure(cudaDeviceGetPCIBusId(properties->bus_id, sizeof properties->bus_id, device));
  }

  Failure allocate(void** memory, std::size_t bytes) override { return failure(cudaMalloc(memory, bytes)); }
  void release(void* memory) override { failure(cudaFree(memory)); }

  Failure copy(void* out, const void* in, std::size_t bytes, void* stream) override {
    return failure(cudaMemcpyAsync(out, in, bytes, cudaMemcpyDefault, handle(stream)));
  }

  Failure zero(void* out, std::size_t bytes, void* stream) override {
    return failure(cudaMemsetAsync(out, 0, bytes, handle(stream)));
  }

  Failure create_stream(void** stream) override {
    cudaStream_t made = nullptr;
    const cudaError_t status = cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking);
    *stream = made;
    return failure(status);
  }

  void destroy_stream(void* stream) override { failure(cudaStreamDestroy(handle(stream))); }

  Failure query(void* stream, bool* idle) override {
    const cudaError_t status = cudaStreamQuery(handle(stream));
    const Failure failed = failure(status);
    *idle = status == cudaSuccess;
    return status == cudaErrorNotReady ? nullptr : failed;
  }

  Failure follow(void* stream, void* leader) override {
    cudaEvent_t event = nullptr;
    cudaError_t status = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    if (status != cudaSuccess) return failure(status);
    status = cudaEventRecord(event, handle(leader));
    if (status == cudaSuccess) status = cudaStreamWaitEvent(handle(stream), event, 0);
    // CUDA keeps it until the wait is over.
    cudaEventDestroy(event);
    return failure(status);
  }

  Failure record(void** event, void* stream) override {
    auto made = static_cast<cudaEvent_t>(*event);
    if (made == nullptr) {
      if (const Failure failed = failure(cudaEventCreateWithFlags(&made, cudaEventDefault))) return failed;
      *event = made;
    }
    return failure(cudaEventRecord(made, handle(stream)));
  }

  Failure time_between(void* earlier, void* later, float* milliseconds) override {
    return failure(cudaEventElapsedTime(milliseconds, static_cast<cudaEvent_t>(earlier),
                                        static_cast<cudaEvent_t>(later)));
  }

  void destroy_event(void* event) override { failure(cudaEventDestroy(static_cast<cudaEvent_t>(event))); }

  Failure begin_capture(void* stream) override {
    // In the global mode, NCCL's own threads could not call CUDA meanwhile.
    return failure(cudaStreamBeginCapture(handle(stream), cudaStreamCaptureModeThreadLocal));
  }

  Failure end_capture(void* stream, void** graph) override {
    cudaGraph_t captured = nullptr;
    if (const Failure failed = failure(cudaStreamEndCapture(handle(stream), &captured))) return failed;
    cudaGraphExec_t ready = nullptr;
    const cudaError_t status = cudaGraphInstantiateWithFlags(&ready, captured, 0);
    cudaGraphDestroy(captured);
    *graph = ready;
    return failure(status);
  }

  Failure replay(void* graph, void* stream) override {
    return failure(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), handle(stream)));
  }

  void destroy_graph(void* graph) override {
    failure(cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)));
  }

  static cudaStream_t handle(void* stream) { return static_cast<cudaStream_t>(stream); }

  /// It clears the thread's last error, which a later launch would take for its own.
  static Failure failure(cudaError_t status) {
    if (status == cudaSuccess) return nullptr;
    cudaGetLastError();
    return cudaGetErrorString(status);
  }

 protected:
  ~CudaCalls() = default;
};

}  // namespace lockstep::device
