#pragma once

#include <array>
#include <csignal>

#include "launch/process/pause.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

/// While it lives, SIGINT, SIGTERM, SIGHUP and SIGCHLD make a descriptor readable, and SIGPIPE is ignored.
/// Ctrl-Z does so too, and takes effect in take(). A process has one at a time.
class Signals {
 public:
  Signals();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

  [[nodiscard]] pollfd interest() const { return {pipe_.reader.get(), POLLIN, 0}; }
  /// The last request to end that came since the last call, or 0.
  int take();

 private:
  static constexpr std::array handled{SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE};
  Pipe pipe_ = Pipe::open();
  std::array<struct sigaction, handled.size()> previous_{};
  StopRequests stop_requests_{pipe_.writer.get()};
};

/// While it lives, SIGINT, SIGTERM and SIGHUP do not end the process between jobs either, so that a command
/// can close its files. Once one has come, every later job ends as interrupted. A process has one at a time.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  /// Whether one has come, in a job or outside.
  [[nodiscard]] static bool any();

 private:
  static constexpr std::array requests{SIGINT, SIGTERM, SIGHUP};
  std::array<struct sigaction, requests.size()> previous_{};
};

/// "SIGSEGV".
std::string signal_name(int number);

}  // namespace lockstep::launch
