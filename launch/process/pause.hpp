// Ctrl-Z. The terminal stops only the launcher's own process group, so the launcher stops the ranks.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <functional>
#include <vector>

#include "lib/deadline.hpp"

namespace lockstep::launch {

/// While it lives, this process's descendants are stopped. One that was stopped already stays so afterwards.
class Pause {
 public:
  Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

 private:
  std::vector<pid_t> stopped_;
};

/// While it lives, a Pause leaves one child and its descendants running, and has them told instead. That is
/// for ssh, whose ranks are out of reach, and for mpirun, which must be able to clean up if we are killed.
class PauseRelay {
 public:
  /// Gets whether a pause begins or ends, and returns the child, or 0 if there is none.
  using Tell = std::function<pid_t(bool is_paused)>;

  /// Ctrl-Z waits a few seconds for `is_ready`, if there is one.
  explicit PauseRelay(Tell tell, std::function<bool()> is_ready = nullptr);
  PauseRelay(const PauseRelay&) = delete;
  PauseRelay& operator=(const PauseRelay&) = delete;
  ~PauseRelay();

 private:
  friend class Pause;
  friend class StopRequests;

  Tell tell_;
  std::function<bool()> is_ready_;
};

/// While it lives, SIGTSTP only writes a byte to `bell`, and obey() does the rest.
class StopRequests {
 public:
  explicit StopRequests(int bell);
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;
  ~StopRequests();

  /// After a SIGTSTP, stops this process within a Pause, and returns once it is continued.
  void obey();

 private:
  static constexpr std::array handled{SIGTSTP, SIGCONT};
  std::array<struct sigaction, handled.size()> previous_{};
  /// How long the relays may take to become ready. It starts afresh while no request waits.
  Deadline patience_{Seconds(5)};
};

}  // namespace lockstep::launch
