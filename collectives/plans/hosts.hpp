#pragma once

#include <vector>

#include "collectives/plans/plan.hpp"

namespace lockstep {

/// Which ranks share a host. With no hosts in the shape, all do.
class Hosts {
 public:
  explicit Hosts(const Shape& shape);

  [[nodiscard]] int count() const { return static_cast<int>(ranks_.size()); }
  [[nodiscard]] int host_of(int rank) const { return host_of_[rank]; }
  /// Ascending.
  [[nodiscard]] const std::vector<int>& ranks(int host) const { return ranks_[host]; }
  /// Among the ranks of its host.
  [[nodiscard]] int position_of(int rank) const { return ranks_below(host_of(rank), rank); }
  [[nodiscard]] int fewest_ranks() const;

  /// Who acts for `rank` on `host`: itself at home. Remote ranks are dealt evenly to the host's ranks.
  [[nodiscard]] int relay(int host, int rank) const;
  /// All ranks, in groups within which no two have the same relay on `host`.
  [[nodiscard]] std::vector<std::vector<int>> turns(int host) const;

 private:
  [[nodiscard]] int ranks_below(int host, int rank) const;

  std::vector<int> host_of_;
  std::vector<std::vector<int>> ranks_;
};

}  // namespace lockstep
