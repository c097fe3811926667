#include "collectives/launch/cluster.hpp"

#include <algorithm>

namespace lockstep {

int Cluster::slots() const {
  int total = 0;
  for (const Host& host : hosts) total += host.slots;
  return total;
}

std::vector<int> Cluster::place(int ranks) const {
  const int count = static_cast<int>(hosts.size());
  const int extra = std::max(ranks - slots(), 0);
  std::vector<int> places;
  for (int index = 0; index < count; ++index) {
    const int share = hosts[index].slots + extra / count + (index < extra % count ? 1 : 0);
    places.insert(places.end(), std::min(share, ranks - static_cast<int>(places.size())), index);
  }
  return places;
}

Cluster& default_cluster() {
  static Cluster cluster;
  return cluster;
}

}  // namespace lockstep
