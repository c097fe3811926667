// The functions of the CUDA driver that the plug-in calls.

// First, since the folder compiles as one file and the runtime's functions are exported.
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop
#include <cuda.h>

#include <cstdio>

#include "tests/double/cuda/devices.hpp"
#include "tests/double/cuda/memory.hpp"
#include "tests/double/cuda/streams.hpp"
#include "tests/double/double.hpp"
#include "tests/double/script.hpp"
#include "tests/double/table.hpp"

namespace lockstep::doubles::driver {
namespace {

/// Does the action in the thread's context, which there must be.
template <class Action>
CUresult in_context(const Action& action) {
  required_device();
  action();
  return CUDA_SUCCESS;
}

template <class Value>
CUresult give(Value* place, std::type_identity_t<Value> value) {
  *place = value;
  return CUDA_SUCCESS;
}

CUresult give_text(char* place, int length, const std::string& text) {
  std::snprintf(place, length, "%s", text.c_str());
  return CUDA_SUCCESS;
}

void* at(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
Event& event_of(CUevent handle) { return *reinterpret_cast<Event*>(handle); }
CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(std::intptr_t{device} + 1); }

CUresult allocate(CUdeviceptr* address, size_t bytes) {
  require(bytes != 0, "the driver allocates no empty memory");
  *address = reinterpret_cast<CUdeviceptr>(allocate_device(bytes, required_device()));
  return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult free_after_work(void* memory) {
  Stream::synchronize_device(required_device());
  release(memory);
  return CUDA_SUCCESS;
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  for (const CUdeviceptr address : {to, from}) {
    require(locate(at(address), bytes).kind != Location::Kind::pageable,
            "a copy of pageable memory would wait with no deadline");
  }
  return in_context([&] { copy_on(Stream::of(stream), at(to), at(from), bytes); });
}

FunctionTable device_functions() {
  return {
      LOCKSTEP_ENTRY(cuInit,
                     [](unsigned) { return device_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }),
      LOCKSTEP_ENTRY(cuGetErrorString,
                     [](CUresult result, const char** text) {
                       return give(text, result == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected"
                                                                        : "out of memory");
                     }),
      LOCKSTEP_ENTRY(cuDriverGetVersion, [](int* version) { return give(version, CUDA_VERSION); }),
      LOCKSTEP_ENTRY(cuDeviceGetCount, [](int* count) { return give(count, device_count()); }),
      LOCKSTEP_ENTRY(cuDeviceGet, [](CUdevice* device, int ordinal) { return give(device, ordinal); }),
      LOCKSTEP_ENTRY(cuDeviceGetName,
                     [](char* text, int length, CUdevice) { return give_text(text, length, gpu_name); }),
      LOCKSTEP_ENTRY(
          cuDeviceGetPCIBusId,
          [](char* text, int length, CUdevice device) { return give_text(text, length, bus_id(device)); }),
      LOCKSTEP_ENTRY(cuDeviceGetUuid_v2,
                     [](CUuuid* uuid, CUdevice device) {
                       // Its last letter tells made-up hosts apart.
                       const char host = variable("LOCKSTEP_DOUBLE_HOST", "-").back();
                       return give(uuid, {{static_cast<char>(physical(device)), host}});
                     }),
      LOCKSTEP_ENTRY(cuDeviceGetAttribute,
                     [](int* value, CUdevice_attribute attribute, CUdevice) {
                       return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
                                              ? capability() / 10
                                              : capability() % 10);
                     }),
      LOCKSTEP_ENTRY(cuDevicePrimaryCtxRetain,
                     [](CUcontext* context, CUdevice device) { return give(context, context_of(device)); }),
      LOCKSTEP_ENTRY(cuCtxGetCurrent,
                     [](CUcontext* context) { return give(context, context_of(current_device())); }),
      LOCKSTEP_ENTRY(cuCtxSetCurrent,
                     [](CUcontext context) {
                       return give(&current_device(),
                                   static_cast<int>(reinterpret_cast<std::intptr_t>(context) - 1));
                     }),
  };
}

FunctionTable memory_functions() {
  return {
      LOCKSTEP_ENTRY(cuMemAlloc_v2, allocate),
      LOCKSTEP_ENTRY(cuMemFree_v2, [](CUdeviceptr address) { return free_after_work(at(address)); }),
      LOCKSTEP_ENTRY(cuMemAllocAsync,
                     [](CUdeviceptr* address, size_t bytes, CUstream) { return allocate(address, bytes); }),
      // The task owns the memory, so a graph keeps it for as long as it lives.
      LOCKSTEP_ENTRY(cuMemFreeAsync,
                     [](CUdeviceptr address, CUstream stream) {
                       return in_context([&] {
                         Stream::of(stream).push([owned = std::shared_ptr<void>(at(address), release)] {});
                       });
                     }),
      LOCKSTEP_ENTRY(cuMemHostAlloc,
                     [](void** memory, size_t bytes, unsigned) {
                       required_device();
                       *memory = allocate_pinned(bytes);
                       return *memory != nullptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
                     }),
      LOCKSTEP_ENTRY(cuMemFreeHost, free_after_work),
      LOCKSTEP_ENTRY(cuMemcpyAsync, copy),
  };
}

FunctionTable stream_functions() {
  return {
      LOCKSTEP_ENTRY(
          cuStreamCreate,
          [](CUstream* stream, unsigned) { return give(stream, Stream::create(required_device())); }),
      LOCKSTEP_ENTRY(cuStreamDestroy_v2,
                     [](CUstream stream) { return in_context([&] { Stream::of(stream).destroy(); }); }),
      LOCKSTEP_ENTRY(
          cuStreamQuery,
          [](CUstream stream) { return Stream::of(stream).is_idle() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }),
      LOCKSTEP_ENTRY(cuStreamIsCapturing,
                     [](CUstream stream, CUstreamCaptureStatus* status) {
                       return give(status, Stream::of(stream).is_capturing() ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                                             : CU_STREAM_CAPTURE_STATUS_NONE);
                     }),
      LOCKSTEP_ENTRY(cuStreamWaitEvent,
                     [](CUstream stream, CUevent event, unsigned) {
                       return in_context([&] { Stream::of(stream).await(event_of(event)); });
                     }),
      LOCKSTEP_ENTRY(cuEventCreate,
                     [](CUevent* event, unsigned) {
                       return in_context([&] { *event = reinterpret_cast<CUevent>(new Event); });
                     }),
      LOCKSTEP_ENTRY(cuEventDestroy_v2,
                     [](CUevent event) { return in_context([&] { delete &event_of(event); }); }),
      LOCKSTEP_ENTRY(cuEventRecord,
                     [](CUevent event, CUstream stream) {
                       return in_context([&] { Stream::of(stream).record(event_of(event)); });
                     }),
      LOCKSTEP_ENTRY(cuEventQuery,
                     [](CUevent event) {
                       const Mark& mark = event_of(event).mark;
                       return !mark || *mark ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
                     }),
  };
}

}  // namespace
}  // namespace lockstep::doubles::driver

void* lockstep_double_driver(const char* name) {
  using namespace lockstep::doubles;
  for (const FunctionTable& table :
       {driver::device_functions(), driver::memory_functions(), driver::stream_functions()}) {
    if (void* function = look_up(table, name)) return function;
  }
  return nullptr;
}
