#include "loop_waker.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <system_error>

namespace lockstep::plugins::gloo_plugin {

LoopWaker::LoopWaker(gloo::transport::tcp::Device& device)
    : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) {
  if (timer_ < 0) throw std::system_error(errno, std::generic_category(), "cannot make a timer");
  device.registerDescriptor(timer_, EPOLLIN, this);
}

LoopWaker::~LoopWaker() { close(timer_); }

void LoopWaker::start() const {
  constexpr timespec tick{.tv_sec = 0, .tv_nsec = 100'000};
  const itimerspec every_tick{tick, tick};
  timerfd_settime(timer_, 0, &every_tick, nullptr);
}

void LoopWaker::stop() const {
  const itimerspec never{};
  timerfd_settime(timer_, 0, &never, nullptr);
}

void LoopWaker::handleEvents(int /*events*/) {
  std::uint64_t ticks = 0;
  [[maybe_unused]] const ssize_t bytes = read(timer_, &ticks, sizeof ticks);
}

}  // namespace lockstep::plugins::gloo_plugin
