#pragma once

#include <gloo/common/error.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <string>
#include <thread>

#include "call_timer.hpp"
#include "lib/os/quiet_thread.hpp"

namespace lockstep::plugins::gloo_plugin {

/// Bounds Gloo's waits in place of its own timeouts. Those go on while the process is stopped, and close
/// every connection when they pass, so no wait could be taken up again.
class WaitWatcher {
 public:
  /// What Gloo is given as its timeout.
  static constexpr std::chrono::hours never{24 * 365 * 10};

  /// A thread of its own calls `end_waits`, once, when a wait has lasted for too long.
  WaitWatcher(Seconds usual_limit, std::function<void()> end_waits) {
    const Seconds tick = std::clamp<Seconds>(usual_limit / 16, Seconds(0.001), RunningClock::nap);
    thread_ = start_quiet_thread([this, tick, closed = closing_.get_future(), end = std::move(end_waits)] {
      while (!is_late_ && closed.wait_for(tick) == std::future_status::timeout)
        is_late_ = timer_.is_overdue();
      if (is_late_) end();
    });
  }
  ~WaitWatcher() {
    closing_.set_value();
    thread_.join();
  }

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
  CallTimer timer_;
  std::atomic<bool> is_late_ = false;
  std::promise<void> closing_;
  std::thread thread_;
};

}  // namespace lockstep::plugins::gloo_plugin
