#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "lib/deadline.hpp"

namespace lockstep::plugins {

/// Lets a watching thread see that another thread has been in one blocking call for too long. The calling
/// thread reads no clock: it only counts its way into each call and out of it.
class CallTimer {
 public:
  /// Both for one thread at a time.
  void begin(Seconds limit) {
    limit_.store(limit, std::memory_order_relaxed);
    count();
  }
  void end() { count(); }

  /// Of the latest call.
  [[nodiscard]] Seconds limit() const { return limit_; }

  /// For the watching thread alone. A call's time runs from when this first sees it.
  bool is_overdue() {
    const std::uint64_t now = count_;
    if (std::exchange(seen_, now) != now) deadline_ = Deadline(now % 2 == 1 ? limit() : Deadline::longest);
    return deadline_.passed() && count_ == now;
  }

 private:
  void count() { count_.store(count_.load(std::memory_order_relaxed) + 1, std::memory_order_release); }

  /// The beginnings and ends of calls so far: odd during one.
  std::atomic<std::uint64_t> count_ = 0;
  std::atomic<Seconds> limit_{};
  /// The watching thread's: the count when it last looked, and when that count will have stood for too long.
  std::uint64_t seen_ = 0;
  Deadline deadline_{Deadline::longest};
};

}  // namespace lockstep::plugins
