#include "collectives/communicator/meeting_place.hpp"

#include <unistd.h>

#include "collectives/stores/etcd.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/host_port.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"
#include "lib/sealing.hpp"
#include "lib/text.hpp"

namespace lockstep::detail {
namespace {

// Below the ports that the kernel hands out by itself.
constexpr std::uint64_t first_port = 20000;
constexpr std::uint64_t port_count = 9000;
constexpr int ports_to_try = 4;

MeetingPlace on_this_host(const ForeignLaunch& launch) {
  // This is no secret. The kernel keeps other users out.
  const std::string name = derive_name(fmt::format("{} {}", geteuid(), launch.name), launch.local_job);
  return {{"@lockstep/" + name}, {"@lockstep/" + name}, name};
}

struct FirstHost {
  std::string name;
  std::optional<std::uint16_t> port;
};

FirstHost parse_first_host(const std::string& text) {
  const HostPort given = split_host_port(text);
  const auto port = to_port(given.port.value_or(""));
  if (given.host.empty() || given.host.find_first_of("[]") != std::string::npos ||
      (given.port && port.value_or(0) == 0)) {
    refuse("LOCKSTEP_STORE is '{}', but must be rank 0's HOST, HOST:PORT with a port from 1 to 65535, or {}",
           text, "etcd://HOST:PORT");
  }
  return {given.host, port};
}

/// A name may mean another address on its own host than on the others, such as Debian's 127.0.1.1.
Endpoint listening_address(const std::string& name, const Endpoint& resolved) {
  const bool is_literal = name == "localhost" || name == resolved.host() || name.find(':') != name.npos;
  if (is_literal) return resolved;
  const auto interfaces = local_interfaces();
  const bool has_ipv6 = std::any_of(interfaces.begin(), interfaces.end(),
                                    [](const Interface& own) { return own.address.bytes().size() > 4; });
  return Endpoint::resolve(has_ipv6 ? "::" : "0.0.0.0", 0);
}

MeetingPlace at_first_host(const ForeignLaunch& launch, const FirstHost& first, const std::string& token) {
  Endpoint resolved;
  try {
    resolved = Endpoint::resolve(first.name, 0);
  } catch (const Error& error) {
    refuse("{}; set LOCKSTEP_STORE to the address of rank 0's host", error.what());
  }
  const Endpoint own = listening_address(first.name, resolved);
  const std::string seed = launch.job.empty() ? derive_name(token, "port") : launch.job;
  // Two jobs that nothing tells apart must collide at one port, or their ranks could mix.
  const int tries = first.port || launch.job.empty() ? 1 : ports_to_try;
  MeetingPlace place{.token = token};
  for (int i = 0; i < tries; ++i) {
    const auto port = first.port.value_or(first_port + digest(seed.data(), seed.size(), i) % port_count);
    place.own.push_back(own.with_port(port).text());
    place.addresses.push_back(resolved.with_port(port).text());
  }
  return place;
}

}  // namespace

std::string MeetingPlace::lacks(const ForeignLaunch& launch) {
  const bool has_store = environment_variable("LOCKSTEP_STORE").has_value();
  if (!has_store && !launch.local_job.empty()) return {};
  std::vector<std::string> missing;
  if (!has_store && launch.first_host.empty()) missing.emplace_back("LOCKSTEP_STORE to rank 0's host");
  if (!environment_variable("LOCKSTEP_TOKEN")) {
    missing.emplace_back("LOCKSTEP_TOKEN to a secret of this job's own, such as $(openssl rand -hex 16)");
  }
  return lockstep::join(missing, ", and ");
}

MeetingPlace MeetingPlace::of(const ForeignLaunch& launch) {
  if (const std::string missing = lacks(launch); !missing.empty()) {
    refuse("{} started {} ranks, which may be on several hosts; on every rank, set {}", launch.name,
           launch.size, missing);
  }
  const auto store = environment_variable("LOCKSTEP_STORE");
  if (!store && !launch.local_job.empty()) return on_this_host(launch);
  const std::string token = derive_name(environment_variable("LOCKSTEP_TOKEN").value_or(""), launch.job);
  if (store && is_etcd(*store)) return {{}, {*store}, token};
  return at_first_host(launch, store ? parse_first_host(*store) : FirstHost{launch.first_host}, token);
}

}  // namespace lockstep::detail
