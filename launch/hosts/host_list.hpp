// Lists of hosts, as people and other launchers write them.
#pragma once

#include <span>
#include <string_view>

#include "launch/hosts/cluster.hpp"

namespace lockstep::launch {

/// "a:4,node[01-03,7]:2,[fd00::1]:2". A host without a count has one slot; one named twice has both counts.
std::vector<HostSlots> parse_hosts(std::string_view list);
/// A list that parse_hosts() reads back.
std::string format_hosts(std::span<const HostSlots> hosts);

/// Lines of such lists, or as Open MPI, Horovod, Hydra and Grid Engine have them, with # comments. Refuses a
/// bad line by its number. A host with no slots is left out, so the result may be empty.
std::vector<HostSlots> parse_hostfile(std::string_view text);

/// The same from a file, whose name is in the refusal.
std::vector<HostSlots> read_hostfile(const std::string& path);

/// "localhost" or a loopback address. Neither function looks a name up.
bool is_loopback_name(const std::string& name);
/// That, or this host's own name.
bool is_this_host(const std::string& name);

}  // namespace lockstep::launch
