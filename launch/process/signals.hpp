#pragma once

#include <csignal>
#include <map>
#include <optional>

#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

/// While it lives, those signals have that handler. Where SIGHUP is ignored, as under nohup, it stays so, and
/// so do the signals of job control.
class SignalHandlers {
 public:
  SignalHandlers(std::initializer_list<int> numbers, void (*handler)(int));
  SignalHandlers(const SignalHandlers&) = delete;
  SignalHandlers& operator=(const SignalHandlers&) = delete;
  ~SignalHandlers();

 private:
  std::map<int, struct sigaction> previous_;
};

/// While it lives, SIGINT, SIGTERM, SIGHUP and SIGCHLD make a descriptor readable, and SIGPIPE is ignored.
/// Ctrl-Z does so too, and takes effect in take(). A process has one at a time.
class Signals {
 public:
  Signals();
  ~Signals();

  [[nodiscard]] pollfd descriptor() const { return {pipe_.reader.get(), POLLIN, 0}; }
  /// The last request to end that came since the last call, or 0. After Ctrl-Z it first stops this process
  /// within a Pause, until it is continued.
  int take();

 private:
  Pipe pipe_ = Pipe::open();
  SignalHandlers ignored_{{SIGPIPE}, SIG_IGN};
  std::optional<SignalHandlers> handlers_;
  /// While a Ctrl-Z waits: when to stop, ready or not.
  std::optional<Deadline> pause_due_;
};

/// While it lives, SIGINT, SIGTERM and SIGHUP do not end the process between jobs either, so that a command
/// can close its files. Once one has come, every later job ends as interrupted. A process has one at a time.
class HeldSignals {
 public:
  HeldSignals();
  ~HeldSignals();

  /// Whether one has come, in a job or outside.
  [[nodiscard]] static bool any();

 private:
  std::optional<SignalHandlers> handlers_;
};

}  // namespace lockstep::launch
