// The hosts that a job runs on.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "collectives/communicator/foreign_launch.hpp"

namespace lockstep {

struct HostSlots {
  std::string name;
  /// How many ranks it takes.
  int slots = 1;

  bool operator==(const HostSlots&) const = default;
};

namespace launch {
struct ClusterFacts;
std::shared_ptr<ClusterFacts> no_facts();
}  // namespace launch

/// Where a job runs, and how to start programs there.
struct Cluster {
  /// Empty for this host alone.
  std::vector<HostSlots> hosts;
  /// The command that starts a program on the host "{host}". Empty for ssh.
  std::string launcher;
  /// If it is set, it takes the place of that command, and must get the JoinInfo to an agent on that host.
  /// It is not asked for this one.
  std::function<void(const std::string& host, const std::string& join_info)> send_join_info;
  /// Someone else's launcher, if its processes are the slots.
  std::optional<detail::ForeignLaunch> outer;
  /// The URL of an etcd that holds the store. Empty for a store in the launcher.
  std::string store;
  /// What earlier jobs found out about it. Copies share them.
  std::shared_ptr<launch::ClusterFacts> facts = launch::no_facts();

  [[nodiscard]] int slots() const;
  /// For each rank, the index of its host, or nothing without hosts. Ranks fill the hosts' slots in order;
  /// any more are shared evenly. A host's ranks are consecutive.
  [[nodiscard]] std::vector<int> place(int ranks) const;
  /// Whether we start that host's processes ourselves.
  [[nodiscard]] bool is_local(const HostSlots& host) const;
  /// Whether any of that many ranks is on a host that is not local, and whether they are on more than one.
  [[nodiscard]] bool needs_agents(int ranks) const;
  [[nodiscard]] bool spreads(int ranks) const;

  /// Takes those hosts out, and returns how many of that many ranks are left.
  [[nodiscard]] int drop_hosts(const std::vector<std::string>& names, int ranks);
};

/// A host that never started, or was lost.
struct HostFailure {
  std::string host;
  /// To follow "host NAME": "never started: ssh exited with status 255".
  std::string what;
};

/// One sentence; empty for none.
std::string describe_failures(const std::vector<HostFailure>& failures);

}  // namespace lockstep
