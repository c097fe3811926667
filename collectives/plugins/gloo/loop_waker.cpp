#include "metronome.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <system_error>

namespace lockstep::plugins::gloo_plugin {

Metronome::Metronome(gloo::transport::tcp::Device& device)
    : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) {
  if (timer_ < 0) throw std::system_error(errno, std::generic_category(), "cannot make a timer");
  device.registerDescriptor(timer_, EPOLLIN, this);
}

Metronome::~Metronome() { close(timer_); }

void Metronome::start() const {
  constexpr timespec beat{.tv_sec = 0, .tv_nsec = 100'000};
  const itimerspec every_beat{beat, beat};
  timerfd_settime(timer_, 0, &every_beat, nullptr);
}

void Metronome::stop() const {
  const itimerspec never{};
  timerfd_settime(timer_, 0, &never, nullptr);
}

void Metronome::handleEvents(int /*events*/) {
  std::uint64_t beats = 0;
  [[maybe_unused]] const ssize_t bytes = read(timer_, &beats, sizeof beats);
}

}  // namespace lockstep::plugins::gloo_plugin
