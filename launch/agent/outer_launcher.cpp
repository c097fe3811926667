#include "launch/agent/outer_launcher.hpp"

#include <sched.h>
#include <unistd.h>

#include <map>
#include <set>

#include "collectives/communicator/environment.hpp"
#include "collectives/communicator/rendezvous.hpp"
#include "collectives/stores/etcd.hpp"
#include "launch/agent/agent.hpp"
#include "launch/messages/connection.hpp"
#include "launch/messages/encoding.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// A short timeout is meant for peers in a collective, and not for a launcher that is slow to start them.
constexpr Seconds least_time_to_meet{10};
constexpr const char* command_end_key = "command/end";

std::string command_key(std::string_view what, int rank) { return fmt::format("command/{}/{}", what, rank); }
std::string job_key(int rank, int number) { return fmt::format("command/job/{}/{}", rank, number); }

/// The launcher may have bound each process to one core. Where a cgroup forbids more, we keep what we have.
void take_host_cpus(const std::vector<int>& cpus) {
  std::array<cpu_set_t, 8> mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  sched_setaffinity(0, sizeof mask, mask.data());
}

template <class Message>
void put_message(Store& store, const std::string& key, const Message& message) {
  store.set(key, version_name() + '\n' + encode(message));
}

template <class Message>
Message await_message(Store& store, const std::string& key, int sender, Seconds timeout) {
  const auto text = store.wait(key, timeout);
  if (!text) blame(sender, ErrorCode::timeout, "rank {} does not run a command of Lockstep's", sender);
  const std::string version = text->substr(0, text->find('\n'));
  if (version != version_name()) refuse("rank {} is refused: {}", sender, describe_version_mismatch(version));
  return decode<Message>(text->substr(version.size() + 1));
}

/// Rank 0's way to the agents. When it goes, they do.
class WaitingAgents {
 public:
  explicit WaitingAgents(detail::Rendezvous met) : met_(std::move(met)) {}
  WaitingAgents(const WaitingAgents&) = delete;
  WaitingAgents& operator=(const WaitingAgents&) = delete;
  ~WaitingAgents() {
    if (getpid() != process_) return;
    for (const auto& [name, agent] : agents_) met_.store->set(job_key(agent.rank, agent.jobs), "");
    met_.store->set(command_end_key, "");
  }

  /// Tells each rank its role, and returns the hosts with ours first.
  std::vector<HostSlots> assign_roles(int size, Seconds timeout) {
    std::vector<HostSlots> hosts;
    std::vector<std::set<int>> cpus;
    std::map<std::string, std::size_t> by_identity;
    for (int rank = 0; rank < size; ++rank) {
      auto hello = await_message<ProcessHello>(*met_.store, command_key("hello", rank), rank, timeout);
      const auto [entry, is_new] = by_identity.emplace(hello.identity, hosts.size());
      if (is_new) {
        // Containers may share a name.
        if (agents_.contains(hello.host)) hello.host += fmt::format("-rank{}", rank);
        agents_[hello.host] = {rank};
        hosts.push_back({hello.host, 0});
        cpus.emplace_back();
      } else {
        put_message(*met_.store, command_key("role", rank), ProcessRole());
      }
      ++hosts[entry->second].slots;
      cpus[entry->second].insert(hello.cpus.begin(), hello.cpus.end());
    }
    for (std::size_t i = 0; i < hosts.size(); ++i) {
      put_message(*met_.store, command_key("role", agents_[hosts[i].name].rank),
                  ProcessRole{true, {cpus[i].begin(), cpus[i].end()}});
    }
    return hosts;
  }

  void send_job(const std::string& host, const std::string& info) {
    WaitingAgent& agent = agents_.at(host);
    met_.store->set(job_key(agent.rank, agent.jobs++), info);
  }

 private:
  struct WaitingAgent {
    int rank = 0;
    int jobs = 0;
  };

  detail::Rendezvous met_;
  std::map<std::string, WaitingAgent> agents_;
  pid_t process_ = getpid();
};

/// Empty at the end. A rank 0 that is silent for the timeout fails the wait.
std::string await_from_rank_0(Store& store, const std::string& key) {
  while (true) {
    if (const auto value = store.wait(key, Seconds(10))) return *value;
  }
}

void send_hello(Store& store, int rank) {
  put_message(store, command_key("hello", rank), ProcessHello{host_name(), host_identity(), allowed_cpus()});
}

/// Whether this process serves its host.
bool take_role(Store& store, int rank, Seconds timeout) {
  const auto role = await_message<ProcessRole>(store, command_key("role", rank), 0, timeout);
  if (role.serves_host) take_host_cpus(role.cpus);
  return role.serves_host;
}

void serve_jobs(const detail::Rendezvous& met, int rank) {
  for (int number = 0;; ++number) {
    const std::string info = await_from_rank_0(*met.store, job_key(rank, number));
    if (info.empty()) return;
    Outcome outcome;
    try {
      outcome = serve_job(JoinInfo::parse(info));
    } catch (const Error& error) {
      outcome.cause = error.what();
    }
    if (!outcome.cause.empty())
      fmt::print(stderr, "lockstep: on {}: {}\n", host_name(), printable(outcome.cause));
    if (outcome.kind == Outcome::Kind::interrupted) return;
  }
}

void follow_rank_0(const detail::Rendezvous& met, int rank, Seconds timeout) {
  try {
    send_hello(*met.store, rank);
    if (take_role(*met.store, rank, timeout)) return serve_jobs(met, rank);
    await_from_rank_0(*met.store, command_end_key);
  } catch (const Error& error) {
    // Rank 0's own ending says why, and is the one that the launcher should report.
    if (error.code() != ErrorCode::peer_lost) throw;
  }
}

}  // namespace

std::optional<Cluster> cluster_under(const detail::ForeignLaunch& launch, Options& options) {
  if (is_etcd(environment_variable("LOCKSTEP_STORE").value_or("")))
    refuse("under {} a command meets at rank 0, so LOCKSTEP_STORE must name its host, not etcd", launch.name);
  Options own = detail::with_environment(options);
  const Seconds timeout = std::max(own.timeout.value_or(default_timeout), least_time_to_meet);
  own.timeout = timeout;
  const detail::Rendezvous met = detail::meet_under(launch, own);
  detail::forget_foreign_launch();
  if (launch.rank != 0) {
    follow_rank_0(met, launch.rank, timeout);
    return std::nullopt;
  }
  static WaitingAgents agents(met);
  send_hello(*met.store, 0);
  Cluster cluster{.hosts = agents.assign_roles(launch.size, timeout), .outer = launch};
  cluster.send_join_info = [](const std::string& host, const std::string& text) {
    agents.send_job(host, text);
  };
  take_role(*met.store, 0, timeout);
  if (own.address.empty() && cluster.hosts.size() > 1) options.address = met.address;
  return cluster;
}

}  // namespace lockstep::launch
