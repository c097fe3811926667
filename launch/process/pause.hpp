// Ctrl-Z. The terminal stops only the launcher's own process group, so the launcher stops the ranks.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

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
class PauseForwarder {
 public:
  /// Gets whether a pause begins or ends, and returns the child, or 0 if there is none.
  using Tell = std::function<pid_t(bool is_paused)>;

  /// Ctrl-Z waits a few seconds for `is_ready`, if there is one.
  explicit PauseForwarder(Tell tell, std::function<bool()> is_ready = nullptr);
  PauseForwarder(const PauseForwarder&) = delete;
  PauseForwarder& operator=(const PauseForwarder&) = delete;
  ~PauseForwarder();

  [[nodiscard]] static bool are_all_ready();

 private:
  friend class Pause;

  Tell tell_;
  std::function<bool()> is_ready_;
};

}  // namespace lockstep::launch
