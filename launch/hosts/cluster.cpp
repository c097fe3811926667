#include "launch/hosts/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launch/hosts/cluster_facts.hpp"
#include "launch/hosts/host_list.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep {

std::shared_ptr<launch::ClusterFacts> launch::no_facts() { return std::make_shared<ClusterFacts>(); }

int Cluster::slots() const {
  int total = 0;
  for (const HostSlots& host : hosts) total += host.slots;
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

// Slurm must start this host's ranks too, or they would get only what the batch script was given.
bool Cluster::is_local(const HostSlots& host) const {
  if (send_join_info) return host.name == host_name();
  return launcher.starts_with("srun ") ? launch::is_loopback_name(host.name)
                                       : launch::is_this_host(host.name);
}

bool Cluster::needs_agents(int ranks) const {
  return std::ranges::any_of(place(ranks), [this](int index) { return !is_local(hosts[index]); });
}

bool Cluster::spreads(int ranks) const {
  const auto machine = [this](int index) {
    return launch::is_this_host(hosts[index].name) ? "" : hosts[index].name;
  };
  return std::ranges::any_of(place(ranks), [&](int index) { return machine(index) != machine(0); });
}

int Cluster::drop_hosts(const std::vector<std::string>& names, int ranks) {
  const auto is_named = [&](const HostSlots& host) { return std::ranges::count(names, host.name) > 0; };
  for (const int host : place(ranks)) ranks -= is_named(hosts[host]) ? 1 : 0;
  std::erase_if(hosts, is_named);
  return ranks;
}

std::string describe_failures(const std::vector<HostFailure>& failures) {
  constexpr std::size_t most_explained = 3;
  std::vector<std::string> clauses;
  std::vector<std::string> others;
  for (const auto& [host, what] : failures) {
    if (clauses.size() < most_explained) {
      clauses.push_back(fmt::format("host {} {}", host, what));
    } else {
      others.push_back(host);
    }
  }
  if (!others.empty()) clauses.push_back(join(others, ", ") + " failed too");
  return join(clauses, "; ");
}

}  // namespace lockstep
