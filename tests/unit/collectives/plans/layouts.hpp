// Ways to lay ranks over hosts.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace lockstep::verifier {

/// Ranks with the same label share a host. Hosts are numbered as a Shape wants them.
inline std::vector<int> hosts_by(int size, const std::function<int(int)>& label_of) {
  std::vector<int> labels;
  std::vector<int> hosts;
  for (int rank = 0; rank < size; ++rank) {
    const auto known = std::find(labels.begin(), labels.end(), label_of(rank));
    hosts.push_back(static_cast<int>(known - labels.begin()));
    if (known == labels.end()) labels.push_back(label_of(rank));
  }
  return hosts;
}

inline std::vector<int> hosts_of(int ranks_each, int size) {
  return hosts_by(size, [&](int rank) { return rank / ranks_each; });
}

inline std::vector<int> dealt_over(int hosts, int size) {
  return hosts_by(size, [&](int rank) { return rank % hosts; });
}

}  // namespace lockstep::verifier
