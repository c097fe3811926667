// Which of this host's addresses its peers should use.
#pragma once

#include <vector>

#include "lib/os/socket.hpp"

namespace lockstep {

/// One address of a network interface.
struct Interface {
  std::string name;
  Endpoint address;
};

/// Whether it is an IPv4 or IPv6 address, and so needs no name server.
bool is_numeric_host(const std::string& host);

/// Those that are up, IPv4 before IPv6. Link-local IPv6 is left out, since its scope means nothing to a peer.
std::vector<Interface> local_interfaces();

/// The numeric address that a choice means here. It is an address or a host's name, an interface ("eth0",
/// "ib*") or a subnet ("10.0.0.0/8", "fd00::/64"); or several with commas, of which the first that fits is
/// taken. Refuses one that nothing fits, with what there is. Empty stays empty.
std::string choose_address(const std::string& choice);
std::string choose_address(const std::string& choice, const std::vector<Interface>& interfaces);

/// The numeric address from which this host would reach a peer. Sends nothing.
std::string address_towards(const Endpoint& peer);

}  // namespace lockstep
