// Waiting for descriptors, signals and children at once.
#pragma once

#include <csignal>
#include <map>
#include <optional>
#include <vector>

#include "launch/process/children.hpp"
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

/// What happened during one wait.
struct Wakeup {
  /// As poll() gives them. 0 for a descriptor that is not ready.
  [[nodiscard]] int events_of(int fd) const { return ready.contains(fd) ? ready.at(fd) : 0; }

  /// The signal that asked this process to end, or 0.
  int signal = 0;
  std::vector<ChildChange> children;
  std::map<int, int> ready;
};

/// How a process that runs others waits. While it lives, SIGINT, SIGTERM and SIGHUP only end a wait, and
/// SIGPIPE is ignored. When it goes, it kills the descendants that are left. A process has one at a time.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  /// Returns once something has happened or the span is over. After Ctrl-Z it first stops this process within
  /// a Pause, until it is continued.
  Wakeup poll(std::vector<pollfd> descriptors, Seconds span);
  Subreaper& descendants() { return subreaper_; }

 private:
  /// A signal makes it readable.
  Pipe pipe_ = Pipe::open();
  SignalHandlers ignored_{{SIGPIPE}, SIG_IGN};
  std::optional<SignalHandlers> handlers_;
  Subreaper subreaper_;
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
