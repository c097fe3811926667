#pragma once

#include <sys/types.h>

#include <vector>

#include "lib/os/descriptor.hpp"

namespace lockstep {

/// Tells when processes of this host end, whoever's children they are.
class ProcessWatch {
 public:
  /// They are numbered from 0, in the order in which they are added.
  void add(pid_t pid);
  /// Finds out which have ended by now. It neither waits nor allocates.
  void look();
  [[nodiscard]] bool has_ended(std::size_t index) const { return processes_[index].has_ended; }

 private:
  struct Watched {
    pid_t pid = 0;
    /// Readable once it has ended. Linux has these from 5.3 on, and a container may forbid them.
    Descriptor pidfd;
    /// Otherwise its /proc/PID/stat. While that is open, it cannot come to mean a later process of that id.
    Descriptor stat;
    bool has_ended = false;
  };

  std::vector<Watched> processes_;
  std::vector<pollfd> pidfds_;
};

}  // namespace lockstep
