// A GPU as this process sees it, shared by all its communicators.
#pragma once

#include <atomic>
#include <mutex>

#include "api.hpp"

namespace lockstep::plugins::nccl {

/// How many CUDA_VISIBLE_DEVICES leaves. None of these makes a context.
int visible_gpus();
/// The same in every process that sees the GPU, and on no other host.
std::string identity_of(int ordinal);
/// As 90 for sm_90.
int capability_of(int ordinal);
/// "NVIDIA H100 80GB HBM3 at 0000:18:00.0 on HOST".
std::string description_of(int ordinal);
/// Keeps this thread, and those that it starts, on the GPU's NUMA node.
void pin_near(int ordinal);
std::string driver_description();
std::string host_name();

/// Kernels of two communicators that wait for each other's resources in different orders on two GPUs never
/// end. So while a GPU has several communicators, each launch waits on the device for the one before it.
class LaunchOrder {
 public:
  /// Held from before() to after().
  std::mutex mutex;
  std::atomic<int> communicators = 0;

  /// Says whether after() must follow.
  bool before(std::uint64_t communicator, CUstream stream);
  void after(std::uint64_t communicator, CUstream stream);
  /// So that nothing new waits behind a kernel that may never end. From any thread.
  void forget(std::uint64_t communicator) { last_.compare_exchange_strong(communicator, nobody); }

 private:
  static constexpr std::uint64_t nobody = 0;

  CUevent event_ = nullptr;
  std::atomic<std::uint64_t> last_ = nobody;
};

struct Gpu {
  /// It lives as long as the process, and keeps the device's primary context alive.
  static Gpu& at(int ordinal);

  int ordinal = 0;
  CUcontext context = nullptr;
  LaunchOrder order;
};

/// Makes a GPU the thread's current one for a while. The program keeps its own choice, or its lack of one.
class CurrentGpu {
 public:
  explicit CurrentGpu(const Gpu& gpu);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  CUcontext previous_ = nullptr;
  bool has_changed_ = false;
};

}  // namespace lockstep::plugins::nccl
