// Streams, events and graphs. Each stream is a thread, so its work really runs after the call has returned.
#pragma once

#include <driver_types.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace lockstep::doubles {

using Task = std::function<void()>;
/// Set once a stream has come to it.
using Mark = std::shared_ptr<std::atomic<bool>>;
using Graph = std::vector<Task>;

/// Streams that join a capture share its list, which is one of the orders that their work may run in.
struct Capture {
  Graph tasks;
  bool is_open = true;
};

/// A CUDA event: a point in a stream's work, or in a capture.
struct Event {
  Mark mark;
  std::weak_ptr<Capture> capture;
};

/// A CUDA stream: a thread that runs its tasks in order.
class Stream {
 public:
  /// It stays in memory for ever, so that a use after its end is seen.
  static cudaStream_t create(int device);
  /// Null and cudaStreamLegacy are the current device's default stream.
  static Stream& of(cudaStream_t handle);
  /// Waits for all that is on the device's streams now, as cudaFree does.
  static void synchronize_device(int device);

  void push(Task task);
  /// Between these NCCL's own thread may launch at any moment, so nobody else may use the stream.
  void reserve_launch() { ++reserved_launches_; }
  void launch(Task task);
  void cancel_launch() { --reserved_launches_; }

  void record(Event& event);
  void await(const Event& event);
  [[nodiscard]] bool is_idle();
  void synchronize() { mark()->wait(false); }
  void destroy();

  void begin_capture();
  Graph end_capture();
  [[nodiscard]] bool is_capturing() const { return capture_ && capture_->is_open; }

  const int device;

 private:
  explicit Stream(int owner);
  void require_usable() const;
  void append(Task task);
  /// Behind the work that is really on the stream, even in a capture.
  Mark mark();
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  /// The first is running.
  std::deque<Task> tasks_;
  std::shared_ptr<Capture> capture_;
  std::atomic<int> reserved_launches_ = 0;
  std::atomic<bool> is_destroyed_ = false;
};

/// Between any two kinds of memory. One that involves pageable memory is partly synchronous, as CUDA's is.
void copy_on(Stream& stream, void* to, const void* from, std::size_t bytes);

}  // namespace lockstep::doubles
