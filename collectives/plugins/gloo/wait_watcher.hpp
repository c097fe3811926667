#pragma once

#include <gloo/common/error.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "lib/deadline.hpp"

namespace lockstep::plugins::gloo_plugin {

/// Bounds Gloo's waits in place of its own timeouts. Those go on while the process is stopped, and close
/// every connection when they pass, so no wait could be taken up again.
class Timekeeper {
 public:
  /// What Gloo is given as its timeout.
  static constexpr std::chrono::hours never{24 * 365 * 10};

  /// A thread of its own calls `end_waits`, once, when a wait has lasted for too long.
  Timekeeper(Seconds usual_limit, std::function<void()> end_waits);
  ~Timekeeper();

  /// One thread at a time.
  template <class Wait>
  void bound(std::chrono::milliseconds limit, const Wait& wait) {
    limit_.store(limit, std::memory_order_relaxed);
    cross();
    try {
      wait();
    } catch (const gloo::Exception&) {
      cross();
      if (!is_late_) throw;
      throw gloo::IoException("Timed out after waiting " + std::to_string(limit.count()) + " ms for a peer");
    }
    cross();
  }

 private:
  void cross() {
    crossings_.store(crossings_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }
  /// False if it was dismissed first.
  bool await_late_wait(Seconds tick);

  /// Into a wait and out of it, so it is odd during one.
  std::atomic<std::uint64_t> crossings_ = 0;
  std::atomic<std::chrono::milliseconds> limit_{};
  std::atomic<bool> is_late_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_dismissed_ = false;
  std::thread thread_;
};

}  // namespace lockstep::plugins::gloo_plugin
