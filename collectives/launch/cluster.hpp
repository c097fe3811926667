// The hosts that a job runs on.
#pragma once

#include <string>
#include <vector>

namespace lockstep {

struct Host {
  std::string name;
  /// How many ranks it takes.
  int slots = 1;

  bool operator==(const Host&) const = default;
};

struct Cluster {
  /// Empty for this host alone.
  std::vector<Host> hosts;
  /// The command that starts a program on the host "{host}". Empty for ssh.
  std::string launcher;

  [[nodiscard]] int slots() const;
  /// For each rank, the index of its host, or nothing without hosts. Ranks fill the hosts' slots in order;
  /// any more are shared evenly. A host's ranks are consecutive.
  [[nodiscard]] std::vector<int> place(int ranks) const;
};

/// A host that never started, or was lost.
struct HostFailure {
  std::string host;
  /// To follow "host NAME": "never started: ssh exited with status 255".
  std::string what;
};

/// Where this process's jobs run unless they say otherwise. A command sets it once, from its flags or its
/// batch allocation.
Cluster& default_cluster();

}  // namespace lockstep
