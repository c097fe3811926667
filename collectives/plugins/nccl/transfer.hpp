// What one call on the group's own stream needs until it has finished: an event, and for host buffers a
// pinned and a device copy of them.
#pragma once

#include "calls.hpp"

namespace lockstep::plugins::nccl {

class Transfer {
 public:
  /// Bytes of each kind of memory that a call takes. None for device buffers.
  static std::size_t room_for(const lockstep_call& call, RankAndSize place);

  explicit Transfer(std::size_t room) : room_(room) {}
  [[nodiscard]] std::size_t room() const { return room_; }

  /// Puts what must precede the call on the stream, and returns the call as NCCL is to make it.
  lockstep_call stage(const lockstep_call& call, RankAndSize place, CUstream stream);
  /// Once the call is on the stream.
  void follow(CUstream stream);
  [[nodiscard]] bool is_done() const { return is_ready(driver().query_event(event_)); }
  /// Once it is done. Only this writes to the caller's host memory, so a failed call never does.
  void deliver() const;

  /// Not a destructor, since CUDA waits here for every kernel on the GPU.
  void free();

 private:
  void reserve();

  std::size_t room_;
  CUevent event_ = nullptr;
  void* pinned_ = nullptr;
  CUdeviceptr device_ = 0;
  void* out_ = nullptr;
  std::size_t out_offset_ = 0;
  std::size_t out_bytes_ = 0;
};

}  // namespace lockstep::plugins::nccl
