#include "timekeeper.hpp"

#include <utility>

#include "lib/os/quiet_thread.hpp"

namespace lockstep::plugins::gloo_plugin {

Timekeeper::Timekeeper(Seconds usual_limit, std::function<void()> end_waits)
    : thread_(start_quiet_thread([this, usual_limit, end = std::move(end_waits)] {
        if (!await_late_wait(std::clamp<Seconds>(usual_limit / 16, Seconds(0.001), RunningClock::nap)))
          return;
        is_late_ = true;
        end();
      })) {}

Timekeeper::~Timekeeper() {
  {
    const std::scoped_lock lock(mutex_);
    is_dismissed_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

bool Timekeeper::await_late_wait(Seconds tick) {
  std::unique_lock lock(mutex_);
  std::uint64_t seen = 0;
  for (Deadline deadline(Deadline::longest);
       !woken_.wait_for(lock, tick, [this] { return is_dismissed_; });) {
    const std::uint64_t now = crossings_;
    if (std::exchange(seen, now) != now)
      deadline = Deadline(now % 2 == 1 ? limit_.load() : Deadline::longest);
    if (deadline.passed()) return true;
  }
  return false;
}

}  // namespace lockstep::plugins::gloo_plugin
