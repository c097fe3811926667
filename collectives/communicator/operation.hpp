#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>

#include "collectives/engines/engine.hpp"
#include "lib/deadline.hpp"
#include "lib/os/fork.hpp"

namespace lockstep::detail {

/// A call on its way through the progress thread.
class Operation {
 public:
  /// Copies the counts.
  void prepare(const Call& call) {
    in_counts_.assign(call.in_counts.begin(), call.in_counts.end());
    out_counts_.assign(call.out_counts.begin(), call.out_counts.end());
    call_ = call;
    call_.in_counts = in_counts_;
    call_.out_counts = out_counts_;
    prepare(nullptr);
  }
  /// Work to do in a call's turn instead.
  void prepare(std::function<void()> task) {
    task_ = std::move(task);
    error_ = nullptr;
    done_ = 0;
    begun_ = 0;
  }

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] const std::function<void()>& task() const { return task_; }

  void mark_begun() noexcept {
    begun_ = 1;
    begun_.notify_all();
  }
  void await_beginning() const noexcept { begun_.wait(0); }

  void finish(std::exception_ptr error) noexcept {
    error_ = std::move(error);
    {
      const std::scoped_lock lock(mutex_);
      done_ = 1;
    }
    done_.notify_all();
    finished_.notify_all();
  }
  [[nodiscard]] bool is_done() const noexcept { return done_ != 0; }
  [[nodiscard]] bool is_in_owning_process() const { return owner_.is_current(); }
  /// Needs no deadline of its own: the engine's waits have one. A forked child has no thread to wait for.
  void await() const noexcept {
    if (is_in_owning_process()) done_.wait(0);
  }
  /// The same for at most `span`. True if it has finished.
  bool await_for(Seconds span) {
    if (is_done() || !is_in_owning_process()) return is_done();
    std::unique_lock lock(mutex_);
    return finished_.wait_for(lock, std::min(span, Deadline::longest), [this] { return is_done(); });
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  OwningProcess owner_;
  Call call_;
  std::vector<std::size_t> in_counts_;
  std::vector<std::size_t> out_counts_;
  std::function<void()> task_;
  std::exception_ptr error_;
  std::atomic<int> done_ = 1;
  std::atomic<int> begun_ = 1;
  /// For await_for(), since an atomic has no wait with a limit.
  std::mutex mutex_;
  std::condition_variable finished_;
};

}  // namespace lockstep::detail
