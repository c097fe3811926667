#include "launch/agent/outer_launcher.hpp"

#include <sched.h>
#include <unistd.h>

#include <map>
#include <set>

#include "collectives/communicator/environment.hpp"
#include "collectives/communicator/rendezvous.hpp"
#include "collectives/stores/etcd.hpp"
#include "launch/agent/agent.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/sealing.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// A short timeout is meant for peers in a collective, and not for a launcher that is slow to start them.
constexpr Seconds least_time_to_gather{10};
constexpr const char* convoy_end = "convoy/end";

std::string convoy_key(std::string_view what, int rank) { return fmt::format("convoy/{}/{}", what, rank); }
std::string call_key(int rank, int number) { return fmt::format("convoy/call/{}/{}", rank, number); }

/// Whether a launcher set it to describe its own job. What users set for tuning is not.
bool is_launchers_own(std::string_view entry) {
  const auto starts = [&](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return entry.starts_with(prefix); });
  };
  if (!entry.starts_with("OMPI_MCA_")) {
    return starts({"OMPI_", "PRTE_", "PMIX_", "PMI_", "MPI_LOCAL", "HYDI_",
                   "MPIR_CVAR_CH3_INTERFACE_HOSTNAME="}) &&
           !starts({"OMPI_ALLOW_", "PRTE_MCA_"});
  }
  entry.remove_prefix(std::string_view("OMPI_MCA_").size());
  return starts({"orte_", "ess", "pmix=", "plm=", "routed=", "rmaps_", "hwloc_base_", "mpi_oversubscribe=",
                 "initial_wdir=", "num_procs=", "cpu_type=", "shmem_RUNTIME_", "PREFIXES="});
}

/// A vendor's launcher that we start would take itself for a part of the outer one.
void forget_outer_launcher() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const std::string_view text = *entry; is_launchers_own(text))
      names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

/// The launcher may have bound each process to one core. Where a cgroup forbids more, we keep what we have.
void take_host_cpus(const std::vector<std::int64_t>& cpus) {
  std::array<cpu_set_t, 8> mask{};
  for (const std::int64_t cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  sched_setaffinity(0, sizeof mask, mask.data());
}

Record await_convoy_record(Store& store, const std::string& key, int rank, Seconds timeout) {
  const auto text = store.wait(key, timeout);
  if (!text) blame(rank, ErrorCode::timeout, "rank {} does not run a command of Lockstep's", rank);
  return Record::parse(*text);
}

/// Rank 0's way to the agents. When it goes, they do.
class Lead {
 public:
  explicit Lead(detail::Rendezvous met) : met_(std::move(met)) {}
  Lead(const Lead&) = delete;
  Lead& operator=(const Lead&) = delete;
  ~Lead() {
    if (getpid() != process_) return;
    for (const auto& [name, agent] : agents_) met_.store->set(call_key(agent.rank, agent.calls), "");
    met_.store->set(convoy_end, "");
  }

  /// Tells each rank its part, and returns the hosts with ours first.
  std::vector<HostSlots> deal(int size, Seconds timeout) {
    std::vector<HostSlots> hosts;
    std::vector<std::set<std::int64_t>> cpus;
    std::map<std::string, std::size_t> by_identity;
    for (int rank = 0; rank < size; ++rank) {
      const Record member = await_convoy_record(*met_.store, convoy_key("member", rank), rank, timeout);
      const auto [entry, is_new] = by_identity.emplace(member.text("identity"), hosts.size());
      if (is_new) {
        // Containers may share a name.
        std::string name = member.text("name");
        if (agents_.contains(name)) name += fmt::format("-rank{}", rank);
        agents_[name] = {rank};
        hosts.push_back({name, 0});
        cpus.emplace_back();
      } else {
        met_.store->set(convoy_key("part", rank), Record().json());
      }
      ++hosts[entry->second].slots;
      for (const std::int64_t cpu : member.integers("cpus")) cpus[entry->second].insert(cpu);
    }
    for (std::size_t i = 0; i < hosts.size(); ++i) {
      const Record part = Record().set("cpus", std::vector(cpus[i].begin(), cpus[i].end()));
      met_.store->set(convoy_key("part", agents_[hosts[i].name].rank), part.json());
    }
    return hosts;
  }

  /// An invitation holds its job's token, and the store's traffic is not encrypted.
  void invite(const std::string& host, const std::string& invitation) {
    Standby& agent = agents_.at(host);
    const std::string key = call_key(agent.rank, agent.calls++);
    met_.store->set(key, seal(met_.token, key, invitation));
  }

 private:
  struct Standby {
    int rank = 0;
    int calls = 0;
  };

  detail::Rendezvous met_;
  std::map<std::string, Standby> agents_;
  pid_t process_ = getpid();
};

/// Empty at the end. A rank 0 that is silent for the timeout fails the wait.
std::string await_call(Store& store, const std::string& key) {
  while (true) {
    if (const auto call = store.wait(key, Seconds(10))) return *call;
  }
}

void introduce_self(Store& store, int rank) {
  const std::vector<int> cpus = allowed_cpus();
  Record member = Record().set("name", host_name()).set("identity", host_identity());
  member.set("cpus", std::vector<std::int64_t>(cpus.begin(), cpus.end()));
  store.set(convoy_key("member", rank), member.json());
}

/// Whether this process is the first of its host.
bool take_part(Store& store, int rank, Seconds timeout) {
  const Record part = await_convoy_record(store, convoy_key("part", rank), 0, timeout);
  if (part.has("cpus")) take_host_cpus(part.integers("cpus"));
  return part.has("cpus");
}

void stand_by(const detail::Rendezvous& met, int rank) {
  for (int number = 0;; ++number) {
    const std::string key = call_key(rank, number);
    const auto invitation = unseal(met.token, key, await_call(*met.store, key));
    if (!invitation) return;
    Outcome outcome;
    try {
      outcome = attend(Invitation::parse(*invitation), {});
    } catch (const Error& error) {
      outcome.cause = error.what();
    }
    if (!outcome.cause.empty())
      fmt::print(stderr, "lockstep: on {}: {}\n", host_name(), printable(outcome.cause));
    if (outcome.kind == Outcome::Kind::interrupted) return;
  }
}

void follow_lead(const detail::Rendezvous& met, int rank, Seconds timeout) {
  try {
    introduce_self(*met.store, rank);
    if (take_part(*met.store, rank, timeout)) return stand_by(met, rank);
    await_call(*met.store, convoy_end);
  } catch (const Error& error) {
    // Rank 0's own ending says why, and is the one that the launcher should report.
    if (error.code() != ErrorCode::peer_lost) throw;
  }
}

}  // namespace

std::optional<Cluster> form_convoy(const detail::ForeignLaunch& launch, Options& options) {
  if (is_etcd(environment_variable("LOCKSTEP_STORE").value_or("")))
    refuse("under {} a command meets at rank 0, so LOCKSTEP_STORE must name its host, not etcd", launch.name);
  forget_outer_launcher();
  Options own = detail::with_environment(options);
  const Seconds timeout = std::max(own.timeout.value_or(default_timeout), least_time_to_gather);
  own.timeout = timeout;
  const detail::Rendezvous met = detail::meet_under(launch, own);
  if (launch.rank != 0) {
    follow_lead(met, launch.rank, timeout);
    return std::nullopt;
  }
  static Lead lead(met);
  introduce_self(*met.store, 0);
  Cluster cluster{.hosts = lead.deal(launch.size, timeout), .outer = launch};
  cluster.invite = [](const std::string& host, const std::string& text) { lead.invite(host, text); };
  take_part(*met.store, 0, timeout);
  if (own.address.empty() && cluster.hosts.size() > 1) options.address = met.address;
  return cluster;
}

}  // namespace lockstep::launch
