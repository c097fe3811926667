// How many ranks a method that gives each a GPU can have.
#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "collectives/methods/methods.hpp"
#include "launch/hosts/cluster.hpp"

namespace lockstep {

/// Every host of the cluster is taken to have as many GPUs as the one with the fewest.
inline int most_ranks(const Availability& library, const Cluster& cluster) {
  return library.gpus == 0 ? max_ranks : library.gpus * std::max(static_cast<int>(cluster.hosts.size()), 1);
}

/// The GPUs of each host. Where ranks may share them, the method does not say how many there are.
inline int gpus_per_host(const Availability& library) { return library.gpus == max_ranks ? 1 : library.gpus; }

inline std::string too_few_gpus(const Availability& library, const Cluster& cluster) {
  return fmt::format("each rank needs a GPU, and there are enough for {}", most_ranks(library, cluster));
}

}  // namespace lockstep
