#pragma once

#include <map>
#include <vector>

#include "launch/process/children.hpp"
#include "launch/process/signals.hpp"

namespace lockstep::launch {

/// What happened during one wait.
struct Wakeup {
  /// As poll() gives them. 0 for a descriptor that is not ready.
  [[nodiscard]] int events_of(int fd) const { return ready.contains(fd) ? ready.at(fd) : 0; }

  /// The signal that asked this process to end, or 0.
  int signal = 0;
  std::vector<ChildChange> children;
  std::map<int, int> ready;
};

/// How a process that runs others waits: for descriptors, signals and its children at once. When it goes, it
/// kills the descendants that are left. A process has one at a time.
class EventLoop {
 public:
  /// Returns once something has happened or the span is over.
  Wakeup poll(std::vector<pollfd> descriptors, Seconds span) {
    descriptors.push_back(signals_.descriptor());
    poll_for(descriptors, span);
    Wakeup wakeup{signals_.take(), reap_children()};
    for (const pollfd& entry : descriptors) {
      if (entry.revents != 0) wakeup.ready[entry.fd] = entry.revents;
    }
    return wakeup;
  }

  Subreaper& descendants() { return subreaper_; }

 private:
  Signals signals_;
  Subreaper subreaper_;
};

}  // namespace lockstep::launch
