#include "lib/os/interfaces.hpp"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <memory>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

std::optional<Endpoint> numeric_address(const std::string& text) {
  if (!is_numeric_host(text)) return std::nullopt;
  return Endpoint::resolve(text, 0);
}

bool share_bits(const Endpoint& one, const Endpoint& other, std::size_t bits) {
  if (one.bytes().size() != other.bytes().size()) return false;
  for (std::size_t bit = 0; bit < bits; ++bit) {
    if (((one.bytes()[bit / 8] ^ other.bytes()[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

std::optional<Endpoint> in_subnet(const std::string& subnet, const std::vector<Interface>& interfaces) {
  const std::size_t slash = subnet.find('/');
  const auto base = numeric_address(subnet.substr(0, slash));
  const std::int64_t bits = to_integer(subnet.substr(slash + 1)).value_or(-1);
  if (!base || bits < 0 || static_cast<std::size_t>(bits) > 8 * base->bytes().size()) {
    refuse("'{}' is not a subnet, such as 10.0.0.0/8 or fd00::/64", subnet);
  }
  for (const Interface& own : interfaces) {
    if (share_bits(own.address, *base, static_cast<std::size_t>(bits))) return own.address;
  }
  return std::nullopt;
}

std::optional<Endpoint> on_interface(const std::string& pattern, const std::vector<Interface>& interfaces) {
  for (const Interface& own : interfaces) {
    if (fnmatch(pattern.c_str(), own.name.c_str(), 0) == 0) return own.address;
  }
  return std::nullopt;
}

std::optional<Endpoint> if_own(const Endpoint& address, const std::vector<Interface>& interfaces) {
  const auto has_it = [&](const Interface& own) {
    return share_bits(own.address, address, 8 * address.bytes().size());
  };
  const bool is_own = address.is_loopback() || std::any_of(interfaces.begin(), interfaces.end(), has_it);
  return is_own ? std::optional(address) : std::nullopt;
}

std::optional<Endpoint> fit_of(std::string item, const std::vector<Interface>& interfaces) {
  if (item.starts_with('[') && item.ends_with(']')) item = item.substr(1, item.size() - 2);
  if (item.find('/') != std::string::npos) return in_subnet(item, interfaces);
  if (const auto address = numeric_address(item)) return if_own(*address, interfaces);
  return on_interface(item, interfaces);
}

std::optional<Endpoint> of_host_name(const std::string& name, const std::vector<Interface>& interfaces) {
  if (name.find_first_of(",/*?[") != std::string::npos) return std::nullopt;
  try {
    return if_own(Endpoint::resolve(name, 0), interfaces);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

bool is_numeric_host(const std::string& host) {
  in6_addr ignored{};
  const std::string bare = host.substr(0, host.find('%'));
  return inet_pton(AF_INET, host.c_str(), &ignored) == 1 || inet_pton(AF_INET6, bare.c_str(), &ignored) == 1;
}

std::vector<Interface> local_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_system("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      const bool is_up = (entry->ifa_flags & IFF_UP) != 0;
      if (!is_up || entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      const Endpoint address = Endpoint::of(*entry->ifa_addr);
      if (!address.host().starts_with("fe80:")) found.push_back({entry->ifa_name, address});
    }
  }
  return found;
}

std::string choose_address(const std::string& choice) {
  return choice.empty() ? choice : choose_address(choice, local_interfaces());
}

std::string choose_address(const std::string& choice, const std::vector<Interface>& interfaces) {
  for (const std::string& item : split(choice, ',')) {
    if (const auto address = fit_of(std::string(trim(item)), interfaces)) return address->host();
  }
  // Last, and only alone, so that an interface which this host lacks seldom goes to a name server.
  if (const auto address = of_host_name(choice, interfaces)) return address->host();
  std::vector<std::string> own;
  own.reserve(interfaces.size());
  for (const Interface& each : interfaces)
    own.push_back(fmt::format("{} {}", each.name, each.address.host()));
  refuse("no address of this host fits '{}'; it has {}", choice, join(own, ", "));
}

std::string address_towards(const Endpoint& peer) {
  const Descriptor probe(socket(peer.address()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!probe || connect(probe.get(), peer.address(), peer.length()) != 0) {
    fail_system("find a route to " + peer.host());
  }
  return Endpoint::of_socket(probe.get()).host();
}

}  // namespace lockstep
