// One rank's calls on one communicator. Its GPU must be current for all of them.
#pragma once

#include <list>
#include <span>

#include "comm_handle.hpp"
#include "transfer.hpp"

namespace lockstep::plugins::nccl {

class CallRunner {
 public:
  /// Ends a group, and never waits for long.
  struct Deleter {
    void operator()(CallRunner* runner) const noexcept;
  };
  using Owner = std::unique_ptr<CallRunner, Deleter>;

  /// Its handle has no communicator yet. `capability` is the lowest of its ranks' GPUs.
  static Owner make(Gpu& gpu, const lockstep_setup& setup, RankAndSize place, int capability);

  [[nodiscard]] CommHandle& comm_handle() const { return *comm_handle_; }
  [[nodiscard]] RankAndSize place() const { return place_; }
  [[nodiscard]] int capability() const { return capability_; }

  /// On the group's own stream.
  Transfer& start(const lockstep_call& call);
  /// True once the output is whole, and then the transfer is no longer the caller's.
  bool test(Transfer& transfer);

  /// On the caller's stream. It returns once NCCL has put them there, so that other work can follow.
  void enqueue(std::span<const lockstep_call* const> calls, CUstream stream);
  void synchronize(CUstream stream);

  /// How the communicator came to be, for the results.
  const char* origin = "init";

 private:
  CallRunner(Gpu& gpu, const lockstep_setup& setup, RankAndSize place, int capability);
  void copy_inputs(CUstream stream);
  /// Throws unless the calls just made ran as NCCL_ALGO and NCCL_PROTO say.
  void refuse_fallback() const;
  void close();

  std::shared_ptr<CommHandle> comm_handle_;
  RankAndSize place_;
  int capability_;
  CUstream stream_ = nullptr;
  CUdeviceptr barrier_words_ = 0;
  std::list<Transfer> begun_;
  /// Kept to the end: freeing one would wait, with no deadline, for every kernel on the GPU.
  std::list<Transfer> spare_;
  std::vector<lockstep_call> batch_;
  std::vector<CUdeviceptr> input_copies_;
};

}  // namespace lockstep::plugins::nccl
