#include "launch/hosts/reach.hpp"

#include "launch/hosts/host_list.hpp"
#include "lib/os/interfaces.hpp"

namespace lockstep::launch {

Reach Reach::of(const Job& job) {
  const auto only = [](const std::string& address) {
    const Endpoint endpoint = Endpoint::resolve(address, 0);
    return Reach{endpoint, {endpoint}};
  };
  const std::vector<HostSlots>& hosts = job.cluster.hosts;
  const bool may_grow = job.elastic && !job.elastic->job_file.empty();
  if (!job.options.address.empty() && (may_grow || !hosts.empty()))
    return only(choose_address(job.options.address));
  if (std::ranges::all_of(hosts, is_loopback_name, &HostSlots::name)) return only("127.0.0.1");

  std::vector<Endpoint> addresses;
  for (const Interface& interface : local_interfaces()) {
    if (!interface.address.is_loopback()) addresses.push_back(interface.address);
  }
  if (addresses.empty()) return only("127.0.0.1");
  const bool has_ipv6 = addresses.back().address()->sa_family == AF_INET6;
  return {Endpoint::resolve(has_ipv6 ? "::" : "0.0.0.0", 0), addresses};
}

}  // namespace lockstep::launch
