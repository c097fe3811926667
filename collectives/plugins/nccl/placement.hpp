// Which GPU each rank gets, and which CPUs.
#pragma once

#include <sched.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "support.hpp"

namespace lockstep::plugins::nccl {

struct GpuRequest {
  std::string host;
  /// The identities of the GPUs that it sees, by ordinal.
  std::vector<std::string> visible;
  /// The ordinal that it must have, or -1.
  int fixed = -1;
  /// The one that it had before, or -1.
  int held = -1;
};

inline Failure shortage(const std::vector<GpuRequest>& ranks, std::size_t rank, std::size_t owner) {
  const GpuRequest& own = ranks[rank];
  const auto neighbours = std::ranges::count(ranks, own.host, &GpuRequest::host);
  const std::string cause =
      own.fixed >= 0
          ? "ranks " + std::to_string(owner) + " and " + std::to_string(rank) + " ask for the same one"
          : own.host + " has " + std::to_string(neighbours) + " ranks, and rank " + std::to_string(rank) +
                " sees " + std::to_string(own.visible.size()) + " GPUs, all taken";
  return {own.fixed >= 0 ? LOCKSTEP_INVALID_ARGUMENT : LOCKSTEP_UNSUPPORTED,
          "each rank needs a GPU of its own, but " + cause +
              ". For a test that is not about speed, LOCKSTEP_NCCL_SHARE_GPU=1 lets ranks share"};
}

/// Each rank's ordinal. First come the fixed ones, then those held before, where still free. The other ranks
/// take, in rank order, the first that they see and nobody has. So ranks that see the same GPUs get them by
/// local rank, a rank that sees only its own gets that, and a worker that joins an elastic job gets the one
/// that was left free. With `may_share`, the least used.
inline std::vector<int> place(const std::vector<GpuRequest>& ranks, bool may_share) {
  std::vector<int> ordinals(ranks.size(), -1);
  std::map<std::string, std::vector<std::size_t>> users;
  const auto give = [&](std::size_t rank, int ordinal) {
    std::vector<std::size_t>& sharers = users[ranks[rank].visible[ordinal]];
    if (!sharers.empty() && !may_share) throw shortage(ranks, rank, sharers.front());
    sharers.push_back(rank);
    ordinals[rank] = ordinal;
  };
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].fixed >= 0) give(rank, ranks[rank].fixed);
  }
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const GpuRequest& own = ranks[rank];
    if (ordinals[rank] < 0 && own.held >= 0 && (may_share || users[own.visible[own.held]].empty()))
      give(rank, own.held);
  }
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ordinals[rank] >= 0) continue;
    const std::vector<std::string>& visible = ranks[rank].visible;
    const auto least_used =
        std::ranges::min_element(visible, {}, [&](const std::string& gpu) { return users[gpu].size(); });
    give(rank, static_cast<int>(least_used - visible.begin()));
  }
  return ordinals;
}

/// The allowed CPUs that are in the kernel's `list` of those near a GPU, such as "0-15,32-47". NCCL's proxy
/// thread spins beside the rank, so with fewer than two of them it is all that are allowed.
inline cpu_set_t cpus_near(const std::string& list, const cpu_set_t& allowed) {
  cpu_set_t near{};
  std::istringstream ranges(list);
  for (std::size_t first = 0; ranges >> first; ranges.ignore()) {
    std::size_t last = first;
    if (ranges.peek() == '-') ranges.ignore() >> last;
    for (std::size_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &near);
  }
  CPU_AND(&near, &near, &allowed);
  return CPU_COUNT(&near) >= 2 ? near : allowed;
}

}  // namespace lockstep::plugins::nccl
