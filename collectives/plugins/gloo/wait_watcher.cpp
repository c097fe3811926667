#include "wait_watcher.hpp"

#include <utility>

#include "lib/os/quiet_thread.hpp"

namespace lockstep::plugins::gloo_plugin {

WaitWatcher::WaitWatcher(Seconds usual_limit, std::function<void()> end_waits)
    : thread_(start_quiet_thread([this, usual_limit, end = std::move(end_waits)] {
        if (!await_late_wait(std::clamp<Seconds>(usual_limit / 16, Seconds(0.001), RunningClock::nap)))
          return;
        is_late_ = true;
        end();
      })) {}

WaitWatcher::~WaitWatcher() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

bool WaitWatcher::await_late_wait(Seconds tick) {
  std::unique_lock lock(mutex_);
  while (!woken_.wait_for(lock, tick, [this] { return is_closing_; })) {
    if (timer_.is_overdue()) return true;
  }
  return false;
}

}  // namespace lockstep::plugins::gloo_plugin
