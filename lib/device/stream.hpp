// A CUDA stream whose waits have a deadline, and graphs that are captured on one.
#pragma once

#include "lib/deadline.hpp"
#include "lib/device/gpu.hpp"
#include "lib/function_ref.hpp"

namespace lockstep::device {

/// Captured work, ready to be replayed.
using Graph = std::shared_ptr<void>;

class Stream {
 public:
  /// A new one, which does not follow the default stream. `timeout` bounds each wait.
  Stream(const Gpu& gpu, Seconds timeout);
  /// Borrows a cudaStream_t. Null is the legacy default stream.
  Stream(const Gpu& gpu, void* handle, Seconds timeout) : gpu_(gpu), handle_(handle), timeout_(timeout) {}

  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] void* handle() const { return handle_; }

  // These only enqueue.
  /// From device memory to device memory.
  void copy(void* out, const void* in, std::size_t bytes) const;
  void zero(void* out, std::size_t bytes) const;
  void launch(const Work& work) const;
  /// Later work here waits for what `leader` holds now.
  void follow(const Stream& leader) const;
  void replay(const Graph& graph) const;

  /// For kernels and copies. Only OnStream::synchronize notices that a collective's peer has failed.
  void wait() const { wait_eagerly_for(Seconds(2e-3)); }
  /// The same without ever sleeping, for a timer.
  void spin() const { wait_eagerly_for(timeout_); }
  /// Either side may be on the host. It follows the stream's work, and has finished on return.
  void transfer(void* out, const void* in, std::size_t bytes) const;

  /// Records what `enqueue` puts on this stream, and runs none of it.
  [[nodiscard]] Graph capture(FunctionRef<void()> enqueue) const;

 private:
  void wait_eagerly_for(Seconds span) const;

  Gpu gpu_;
  void* handle_ = nullptr;
  Seconds timeout_;
  std::shared_ptr<void> owned_;
};

}  // namespace lockstep::device
