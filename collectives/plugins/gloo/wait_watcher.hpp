#pragma once

#include <gloo/common/error.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "call_timer.hpp"

namespace lockstep::plugins::gloo_plugin {

/// Bounds Gloo's waits in place of its own timeouts. Those go on while the process is stopped, and close
/// every connection when they pass, so no wait could be taken up again.
class WaitWatcher {
 public:
  /// What Gloo is given as its timeout.
  static constexpr std::chrono::hours never{24 * 365 * 10};

  /// A thread of its own calls `end_waits`, once, when a wait has lasted for too long.
  WaitWatcher(Seconds usual_limit, std::function<void()> end_waits);
  ~WaitWatcher();

  /// One thread at a time.
  template <class Wait>
  void bound(std::chrono::milliseconds limit, const Wait& wait) {
    timer_.begin(limit);
    try {
      wait();
    } catch (const gloo::Exception&) {
      timer_.end();
      if (!is_late_) throw;
      throw gloo::IoException("Timed out after waiting " + std::to_string(limit.count()) + " ms for a peer");
    }
    timer_.end();
  }

 private:
  /// False if it is destroyed first.
  bool await_late_wait(Seconds tick);

  CallTimer timer_;
  std::atomic<bool> is_late_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace lockstep::plugins::gloo_plugin
