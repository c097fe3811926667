#include "collectives/communicator/meeting_place.hpp"

#include <unistd.h>

#include <future>
#include <map>

#include "collectives/stores/etcd.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/host_port.hpp"
#include "lib/os/machine.hpp"
#include "lib/os/quiet_thread.hpp"
#include "lib/sealing.hpp"
#include "lib/text.hpp"
#include "lib/token.hpp"

namespace lockstep::detail {
namespace {

// Below the ports that the kernel hands out by itself.
constexpr std::uint64_t first_port = 20000;
constexpr std::uint64_t port_count = 9000;
constexpr int ports_to_try = 4;
/// So many fit in the word that a launcher carries.
constexpr std::size_t most_announced_addresses = 16;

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

/// A name server may stay silent for longer than the deadline, so a thread asks it.
Endpoint resolve_within(const std::string& host, const Deadline& deadline) {
  if (is_numeric_host(host)) return Endpoint::resolve(host, 0);
  std::packaged_task<Endpoint()> lookup([host] { return Endpoint::resolve(host, 0); });
  std::future<Endpoint> answer = lookup.get_future();
  start_quiet_thread(std::move(lookup)).detach();
  while (answer.wait_for(RunningClock::nap) != std::future_status::ready) {
    if (deadline.passed()) refuse("cannot resolve the address '{}': the name server does not answer", host);
  }
  return answer.get();
}

Endpoint every_interface() {
  const auto interfaces = local_interfaces();
  const bool has_ipv6 = std::any_of(interfaces.begin(), interfaces.end(),
                                    [](const Interface& own) { return own.address.bytes().size() > 4; });
  return Endpoint::resolve(has_ipv6 ? "::" : "0.0.0.0", 0);
}

/// This host's, without loopback. That of its name comes first, since the launcher reached it by the name.
std::vector<std::string> addresses_to_announce() {
  std::vector<std::string> hosts;
  for (const Interface& own : local_interfaces()) {
    if (!own.address.is_loopback()) hosts.push_back(own.address.host());
  }
  if (hosts.size() < 2) return hosts;
  try {
    const std::string named = resolve_within(host_name(), Deadline(Seconds(2))).host();
    std::stable_partition(hosts.begin(), hosts.end(), [&](const std::string& host) { return host == named; });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the interfaces' own order will do
  }
  hosts.resize(std::min(hosts.size(), most_announced_addresses));
  return hosts;
}

MeetingPlace at_first_host(const ForeignLaunch& launch, const FirstHost& first, const std::string& token) {
  // Rank 0 never looks its own name up. There it may mean another address, such as Debian's 127.0.1.1, and on
  // Kubernetes it means none until the pod is ready.
  const bool is_literal = first.name == "localhost" || is_numeric_host(first.name);
  const Endpoint own = is_literal ? Endpoint::resolve(first.name, 0) : every_interface();
  const std::string seed = launch.job.empty() ? derive_name(token, "port") : launch.job;
  // Two jobs that nothing tells apart must collide at one port, or their ranks could mix.
  const int tries = first.port || launch.job.empty() ? 1 : ports_to_try;
  MeetingPlace place{.token = token};
  for (int i = 0; i < tries; ++i) {
    const auto port = first.port.value_or(first_port + digest(seed.data(), seed.size(), i) % port_count);
    place.own.push_back(own.with_port(port).text());
    place.addresses.push_back(join_host_port(first.name, static_cast<int>(port)));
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
    const bool could_carry_it = launch.name == "srun" && !launch.suits_open_mpi;
    refuse("{} started {} ranks, which may be on several hosts; on every rank, set {}{}", launch.name,
           launch.size, missing, could_carry_it ? "; or give srun --mpi=pmix or --mpi=pmi2" : "");
  }
  const auto store = environment_variable("LOCKSTEP_STORE");
  if (!store && !launch.local_job.empty()) return on_this_host(launch);
  const std::string token = derive_name(environment_variable("LOCKSTEP_TOKEN").value_or(""), launch.job);
  if (store && is_etcd(*store)) return {{}, {*store}, token};
  return at_first_host(launch, store ? parse_first_host(*store) : FirstHost{launch.first_host}, token);
}

MeetingPlace MeetingPlace::anywhere(const std::string& address) {
  return {.own = {(address.empty() ? every_interface() : Endpoint::resolve(address, 0)).text()},
          .token = random_token()};
}

std::string MeetingPlace::announcement(const Endpoint& bound) const {
  const bool is_everywhere = std::ranges::all_of(bound.bytes(), [](unsigned char byte) { return byte == 0; });
  const std::vector<std::string> hosts = is_everywhere ? addresses_to_announce() : std::vector{bound.host()};
  return fmt::format("{},{},{}", token, bound.port(), lockstep::join(hosts, ","));
}

MeetingPlace MeetingPlace::announced(const std::string& word, const std::vector<Interface>& interfaces) {
  const std::vector<std::string> parts = split(word, ',');
  const auto port = parts.size() < 2 ? std::nullopt : to_port(parts[1]);
  if (!port || !std::all_of(parts.begin() + 2, parts.end(), is_numeric_host))
    refuse("what rank 0 sent through the launcher does not say where its store is");
  std::vector<std::string> hosts(parts.begin() + 2, parts.end());
  // An address that this host has too, such as docker0's, leads nowhere else. If it has all of them, it is
  // rank 0's host.
  if (hosts.size() > 1) {
    for (const Interface& interface : interfaces) std::erase(hosts, interface.address.host());
  }
  if (hosts.empty()) hosts.emplace_back("127.0.0.1");
  MeetingPlace place{.token = parts[0]};
  for (const std::string& host : hosts) place.addresses.push_back(join_host_port(host, *port));
  return place;
}

std::vector<std::string> MeetingPlace::resolved(const Deadline& deadline) const {
  if (addresses.front().starts_with('@')) return addresses;
  std::map<std::string, Endpoint> numbers;
  std::vector<std::string> all;
  for (const std::string& address : addresses) {
    const HostPort given = split_host_port(address);
    if (!numbers.contains(given.host)) numbers[given.host] = resolve_within(given.host, deadline);
    all.push_back(numbers[given.host].with_port(to_port(given.port.value_or("")).value_or(0)).text());
  }
  return all;
}

}  // namespace lockstep::detail
