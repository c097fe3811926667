// What the scenarios share. They use only CUDA's runtime and our public interface, so a real GPU can run
// them.
#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <atomic>
#include <thread>
#include <vector>

#include "tests/plugins/scenario.hpp"

namespace lockstep::scenarios {

using Values = std::vector<std::int32_t>;
using Scenarios = std::map<std::string, void (*)()>;

Scenarios working_scenarios();
Scenarios failing_scenarios();

inline void succeed(cudaError_t result) {
  expect(result == cudaSuccess, std::string("no CUDA error: ") + cudaGetErrorString(result));
}

/// A function of the NCCL that the method uses, once a communicator has been made.
#define NCCL_FUNCTION(name) reinterpret_cast<decltype(&name)>(find_nccl(#name))
inline void* find_nccl(const char* name) {
  const auto doubles = reinterpret_cast<void* (*)(const char*)>(dlsym(RTLD_DEFAULT, "lockstep_double_nccl"));
  return doubles != nullptr ? doubles(name) : dlsym(RTLD_DEFAULT, name);
}

/// A stream on the communicator's device, which becomes the thread's.
class DeviceStream {
 public:
  explicit DeviceStream(const Communicator& comm) {
    succeed(cudaSetDevice(comm.device().value()));
    succeed(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  }
  DeviceStream(const DeviceStream&) = delete;
  ~DeviceStream() { cudaStreamDestroy(stream_); }
  operator cudaStream_t() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

/// Holds up a stream until it is opened.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) {
    succeed(cudaLaunchHostFunc(stream, await_opening, new Flag(is_open_)));
  }
  Gate(const Gate&) = delete;
  ~Gate() { open(); }
  void open() { *is_open_ = true; }

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  static void await_opening(void* given) {
    const std::unique_ptr<Flag> flag(static_cast<Flag*>(given));
    while (!**flag) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  Flag is_open_ = std::make_shared<std::atomic<bool>>(false);
};

/// Integers in device memory. Its destructor waits for every kernel on the GPU, as cudaFree does.
class DeviceValues {
 public:
  explicit DeviceValues(const Values& values) : count_(values.size()) {
    succeed(cudaMalloc(&data_, (count_ + 1) * sizeof(std::int32_t)));
    write(values, nullptr);
    succeed(cudaStreamSynchronize(nullptr));
  }
  DeviceValues(const DeviceValues&) = delete;
  ~DeviceValues() { cudaFree(data_); }

  [[nodiscard]] Buffer buffer() const { return {static_cast<std::int32_t*>(data_), count_, Memory::device}; }
  void write(const Values& values, cudaStream_t stream) const {
    succeed(cudaMemcpyAsync(data_, values.data(), buffer().bytes(), cudaMemcpyDefault, stream));
  }
  [[nodiscard]] Values read() const {
    Values values(count_);
    succeed(cudaMemcpyAsync(values.data(), data_, buffer().bytes(), cudaMemcpyDefault, nullptr));
    succeed(cudaStreamSynchronize(nullptr));
    return values;
  }

 private:
  void* data_ = nullptr;
  std::size_t count_;
};

}  // namespace lockstep::scenarios
