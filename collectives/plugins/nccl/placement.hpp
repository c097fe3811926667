// Which GPU each rank gets. Header-only and free of CUDA, so that it is tested everywhere.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "failure.hpp"

namespace lockstep::plugins::nccl {

struct Applicant {
  std::string host;
  /// The identities of the GPUs that it sees, by ordinal.
  std::vector<std::string> visible;
  /// The ordinal that it must have, or -1.
  int fixed = -1;
};

/// Each rank's ordinal. Those with no fixed one take, in rank order, the first that they see and nobody has.
/// So ranks that see the same GPUs get them by local rank, a rank that sees only its own gets that, and a
/// worker that joins an elastic job gets the one that was left free. With `may_share`, the least used.
inline std::vector<int> place(const std::vector<Applicant>& ranks, bool may_share) {
  std::vector<int> ordinals(ranks.size());
  std::map<std::string, std::vector<std::size_t>> users;
  for (const bool fixed : {true, false}) {
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      const Applicant& own = ranks[rank];
      if ((own.fixed >= 0) != fixed) continue;
      const auto is_less_used = [&](const std::string& one, const std::string& other) {
        return users[one].size() < users[other].size();
      };
      const auto chosen = fixed ? own.visible.begin() + own.fixed
                                : std::min_element(own.visible.begin(), own.visible.end(), is_less_used);
      ordinals[rank] = static_cast<int>(chosen - own.visible.begin());
      std::vector<std::size_t>& sharers = users[*chosen];
      if (!sharers.empty() && !may_share) {
        const auto neighbours = std::count_if(ranks.begin(), ranks.end(),
                                              [&](const Applicant& other) { return other.host == own.host; });
        const std::string cause = fixed ? "ranks " + std::to_string(sharers.front()) + " and " +
                                              std::to_string(rank) + " ask for the same one"
                                        : own.host + " has " + std::to_string(neighbours) +
                                              " ranks, and rank " + std::to_string(rank) + " sees " +
                                              std::to_string(own.visible.size()) + " GPUs, all taken";
        throw Failure(fixed ? LOCKSTEP_INVALID_ARGUMENT : LOCKSTEP_UNSUPPORTED,
                      "each rank needs a GPU of its own, but " + cause +
                          ". For a test that is not about speed, LOCKSTEP_NCCL_SHARE_GPU=1 lets ranks share");
      }
      sharers.push_back(rank);
    }
  }
  return ordinals;
}

}  // namespace lockstep::plugins::nccl
