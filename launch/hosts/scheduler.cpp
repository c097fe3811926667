#include "launch/hosts/scheduler.hpp"

#include "launch/hosts/host_list.hpp"
#include "launch/hosts/slurm.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// By srun, mpirun, torchrun or an outer lockstep.
bool is_spread_already() {
  for (const char* name : {"LOCKSTEP_SIZE", "OMPI_COMM_WORLD_SIZE", "TORCHELASTIC_RUN_ID"}) {
    if (environment_variable(name).value_or("1") != "1") return true;
  }
  // A shell that srun started has these too, and is no rank.
  const bool may_be_rank = environment_variable("PMI_SIZE") || environment_variable("PALS_RANKID");
  return detail::is_one_of_slurms_tasks() || (may_be_rank && detail::foreign_launch());
}

std::vector<HostSlots> hosts_in_file(const char* variable) {
  const std::string path = environment_variable(variable).value_or("");
  try {
    std::vector<HostSlots> hosts = read_hostfile(path);
    if (hosts.empty()) refuse("'{}' names no host", path);
    return hosts;
  } catch (const Error& error) {
    refuse("{}: {}", variable, error.what());
  }
}

/// "a 4 b 2".
std::vector<HostSlots> lsf_hosts(const std::string& list) {
  const std::vector<std::string> words = split(list, ' ');
  std::string lines;
  for (std::size_t i = 0; i < words.size(); ++i) lines += words[i] + (i % 2 == 0 ? " " : "\n");
  try {
    if (words.empty() || words.size() % 2 != 0) refuse("each host needs a count");
    return parse_hostfile(lines);
  } catch (const Error& error) {
    refuse("LSB_MCPU_HOSTS is not a list such as 'a 4 b 2': {}", error.what());
  }
}

// Slurm comes first, because it can set the others' variables for scripts that were written for them.
Cluster granted_hosts() {
  if (auto nodes = slurm_nodes(); !nodes.empty())
    return {.hosts = std::move(nodes), .launcher = srun_launcher};
  // PBS's own ways to start a program pass no standard input on, so it takes ssh.
  if (environment_variable("PBS_NODEFILE")) return {.hosts = hosts_in_file("PBS_NODEFILE")};
  if (const auto list = environment_variable("LSB_MCPU_HOSTS"))
    return {.hosts = lsf_hosts(*list), .launcher = "blaunch {host} {command}"};
  if (environment_variable("LSB_DJOB_HOSTFILE"))
    return {.hosts = hosts_in_file("LSB_DJOB_HOSTFILE"), .launcher = "blaunch {host} {command}"};
  if (environment_variable("PE_HOSTFILE"))
    return {.hosts = hosts_in_file("PE_HOSTFILE"), .launcher = "qrsh -inherit -V {host} {command}"};
  return {};
}

/// A scheduler may know this host by its full name, or by one of its own.
bool is_own_node(const std::string& name) {
  return is_this_host(name) || name.starts_with(host_name() + ".") ||
         environment_variable("SLURMD_NODENAME") == name;
}

}  // namespace

Cluster allocation() {
  if (is_spread_already()) return {};
  Cluster cluster = granted_hosts();
  const bool is_slurm = cluster.launcher == srun_launcher;
  // Only Slurm's shell may be on a host that is not the job's.
  if (cluster.hosts.size() == 1 && (!is_slurm || is_own_node(cluster.hosts.front().name))) {
    const int slots = cluster.slots();
    return slots == 1 ? Cluster() : Cluster{.hosts = {{"localhost", slots}}};
  }
  for (HostSlots& host : cluster.hosts) {
    if (!is_slurm && !is_this_host(host.name) && is_own_node(host.name)) host.name = host_name();
  }
  return cluster;
}

}  // namespace lockstep::launch
