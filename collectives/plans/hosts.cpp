#include "collectives/plans/hosts.hpp"

#include <algorithm>

namespace lockstep {

Hosts::Hosts(const Shape& shape) : host_of_(shape.hosts.begin(), shape.hosts.end()) {
  host_of_.resize(shape.size, 0);
  ranks_.resize(std::ranges::max(host_of_) + 1);
  for (int rank = 0; rank < shape.size; ++rank) ranks_[host_of_[rank]].push_back(rank);
}

int Hosts::fewest_ranks() const {
  return static_cast<int>(std::ranges::min_element(ranks_, {}, &std::vector<int>::size)->size());
}

int Hosts::relay(int host, int rank) const {
  if (host_of(rank) == host) return rank;
  return ranks_[host][(rank - ranks_below(host, rank)) % ranks_[host].size()];
}

std::vector<std::vector<int>> Hosts::turns(int host) const {
  std::vector<std::vector<int>> turns{ranks_[host]};
  for (int rank = 0; rank < static_cast<int>(host_of_.size()); ++rank) {
    if (host_of(rank) == host) continue;
    if (turns.back().size() == ranks_[host].size()) turns.emplace_back();
    turns.back().push_back(rank);
  }
  return turns;
}

int Hosts::ranks_below(int host, int rank) const {
  return static_cast<int>(std::ranges::lower_bound(ranks_[host], rank) - ranks_[host].begin());
}

}  // namespace lockstep
