#include "launch/process/pinning.hpp"

#include <hwloc.h>

#include <map>
#include <memory>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

/// The allowed CPUs, grouped by core, with cores that share a cache or a package next to each other.
std::vector<std::vector<int>> allowed_cores() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) fail_system("read this machine's topology");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  if (hwloc_topology_load(topology) != 0) fail_system("read this machine's topology");

  std::map<unsigned, std::vector<int>> by_core;
  for (const int cpu : allowed_cpus()) {
    hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(topology, static_cast<unsigned>(cpu));
    if (thread == nullptr) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    by_core[(core != nullptr ? core : thread)->logical_index].push_back(cpu);
  }
  std::vector<std::vector<int>> cores;
  cores.reserve(by_core.size());
  for (auto& entry : by_core) cores.push_back(std::move(entry.second));
  return cores;
}

}  // namespace

std::vector<std::vector<int>> share_out_cpus(int ranks) {
  static const std::vector<std::vector<int>> cores = allowed_cores();
  const auto wanted = static_cast<std::size_t>(ranks);
  if (cores.size() >= wanted) return {cores.begin(), cores.begin() + ranks};

  // Every core gets a rank before any gets a second.
  std::vector<std::vector<int>> shares;
  for (std::size_t thread = 0; shares.size() < wanted; ++thread) {
    const std::size_t before = shares.size();
    for (const auto& core : cores) {
      if (thread < core.size() && shares.size() < wanted) shares.push_back({core[thread]});
    }
    if (shares.size() == before) return {};
  }
  return shares;
}

}  // namespace lockstep::launch
