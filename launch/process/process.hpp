#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "launch/process/children.hpp"
#include "launch/process/environment.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

/// A child that leads a process group of its own. The kernel kills the whole group when this object goes,
/// and so also when this process dies, however it does.
class Process {
 public:
  struct Setup {
    std::vector<std::string> command;
    Variables variables;
    /// Its standard streams. An input of -1 is /dev/null.
    int input = -1;
    int output = 1;
    int errors = 2;
    /// Empty leaves its affinity alone.
    std::vector<int> cpus;
    /// Our death only sends it SIGTERM, and nothing kills its group: mpirun has files to remove.
    bool cleans_up = false;
    /// With `cleans_up`: our death sends it nothing at all.
    bool outlives_us = false;
  };

  /// Returns once the program runs. Refuses one that cannot.
  explicit Process(const Setup& setup);

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// Signals the group, and wakes it if it is stopped. Does nothing once it has a status: its id is then
  /// free.
  void signal(int number) const;

  /// Looks for its own end among what reap_children() found.
  void note(const std::vector<ChildChange>& changes);
  /// Reaps until it has ended or the span is over. What becomes of other children meanwhile is dropped.
  void wait(Seconds span);
  /// waitpid's, once it has ended.
  [[nodiscard]] const std::optional<int>& status() const { return status_; }

 private:
  /// Only we hold its ends, and the closing of either sends SIGKILL to the owner of the other: the group.
  Pipe kill_pipe_ = Pipe::open();
  pid_t pid_ = -1;
  std::optional<int> status_;
};

/// Signals a process group, and wakes it if it is stopped.
void signal_group(pid_t group, int number);

/// Raises the limit on open files for that many ranks, who inherit it and need it for their connections.
void allow_descriptors(int ranks);

/// The file that would run for `name`. Refuses if there is none, with the reason.
std::string require_program(const std::string& name);

}  // namespace lockstep::launch
