#pragma once

#include <sys/types.h>

#include <vector>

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
  /// Signals the group, and wakes it if it is stopped. Not after the child is reaped: its id is then free.
  void signal(int number) const;

 private:
  /// Only we hold its ends, and the closing of either sends SIGKILL to the owner of the other: the group.
  Pipe lifeline_ = Pipe::open();
  pid_t pid_ = -1;
};

/// Raises the limit on open files for that many ranks, who inherit it and need it for their connections.
void allow_descriptors(int ranks);

/// The file that would run for `name`. Refuses if there is none, with the reason.
std::string require_program(const std::string& name);

}  // namespace lockstep::launch
