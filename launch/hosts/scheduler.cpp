#include "launch/hosts/scheduler.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "collectives/engines/engine.hpp"
#include "launch/hosts/host_list.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// `suffix` ends the names of a Slurm component's variables.
std::vector<HostSlots> read_component(const std::string& suffix) {
  const std::string list = "SLURM_JOB_NODELIST" + suffix;
  const std::string counts = "SLURM_TASKS_PER_NODE" + suffix;
  std::vector<HostSlots> nodes;
  std::vector<int> tasks;
  try {
    nodes = parse_hosts(environment_variable(list.c_str()).value_or(""));
    tasks = expand_task_counts(environment_variable(counts.c_str()).value_or(""));
  } catch (const Error& error) {
    refuse("cannot read {} and {}: {}", list, counts, error.what());
  }
  if (nodes.empty() && !suffix.empty()) refuse("the job is heterogeneous, but {} is not set", list);
  // Within `srun --pty bash` the counts are those of that one step.
  if (tasks.size() == nodes.size()) {
    for (std::size_t i = 0; i < tasks.size(); ++i) nodes[i].slots = tasks[i];
  }
  return nodes;
}

/// One, unless the job is heterogeneous. Then the plain variables describe only the first, or are not set.
std::vector<std::vector<HostSlots>> read_components() {
  if (!environment_variable("SLURM_HET_SIZE")) return {read_component("")};
  std::vector<std::vector<HostSlots>> components;
  const int count = detail::launchers_integer("SLURM_HET_SIZE", 1, max_ranks);
  for (int index = 0; index < count; ++index)
    components.push_back(read_component(fmt::format("_HET_GROUP_{}", index)));
  return components;
}

/// Those of all components, with their tasks as slots.
std::vector<HostSlots> slurm_nodes(const char* /*variable*/) {
  std::vector<HostSlots> nodes;
  std::set<std::string> names;
  for (const std::vector<HostSlots>& component : read_components()) {
    for (const HostSlots& node : component) {
      // A step gets the cores and GPUs of one component only.
      if (!names.insert(node.name).second) refuse("{} is in two components of the job", node.name);
      nodes.push_back(node);
    }
  }
  return nodes;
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
std::vector<HostSlots> lsf_hosts(const char* variable) {
  const std::vector<std::string> words = split(environment_variable(variable).value_or(""), ' ');
  std::string lines;
  for (std::size_t i = 0; i < words.size(); ++i) lines += words[i] + (i % 2 == 0 ? " " : "\n");
  try {
    if (words.empty() || words.size() % 2 != 0) refuse("each host needs a count");
    return parse_hostfile(lines);
  } catch (const Error& error) {
    refuse("{} is not a list such as 'a 4 b 2': {}", variable, error.what());
  }
}

struct Scheduler {
  /// It is set in that scheduler's jobs.
  const char* variable;
  std::vector<HostSlots> (*read_hosts)(const char* variable);
  /// As Cluster::launcher.
  const char* launcher;
};

constexpr std::array schedulers{
    // Slurm comes first, because it can set the others' variables for scripts that were written for them.
    Scheduler{"SLURM_JOB_ID", slurm_nodes, srun_launcher},
    // PBS's own ways to start a program pass no standard input on, so it takes ssh.
    Scheduler{"PBS_NODEFILE", hosts_in_file, ""},
    Scheduler{"LSB_MCPU_HOSTS", lsf_hosts, "blaunch {host} {command}"},
    Scheduler{"LSB_DJOB_HOSTFILE", hosts_in_file, "blaunch {host} {command}"},
    Scheduler{"PE_HOSTFILE", hosts_in_file, "qrsh -inherit -V {host} {command}"},
};

Cluster granted_hosts() {
  for (const auto& [variable, read_hosts, launcher] : schedulers) {
    if (!environment_variable(variable)) continue;
    if (auto hosts = read_hosts(variable); !hosts.empty())
      return {.hosts = std::move(hosts), .launcher = launcher};
  }
  return {};
}

/// A scheduler may know this host by its full name, or by one of its own.
bool is_own_node(const std::string& name) {
  return is_this_host(name) || name.starts_with(host_name() + ".") ||
         environment_variable("SLURMD_NODENAME") == name;
}

}  // namespace

Cluster allocation() {
  if (detail::is_one_of_several()) return {};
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

int gpus_granted_by_scheduler() {
  const std::int64_t gpus = to_integer(environment_variable("SLURM_GPUS_ON_NODE").value_or("")).value_or(0);
  return static_cast<int>(std::clamp<std::int64_t>(gpus, 0, max_ranks));
}

std::string srun_launcher_for(const std::string& node) {
  if (!environment_variable("SLURM_HET_SIZE")) return srun_launcher;
  static const std::vector<std::vector<HostSlots>> components = read_components();
  for (std::size_t index = 0; index < components.size(); ++index) {
    if (std::ranges::count(components[index], node, &HostSlots::name) > 0)
      return fmt::format("{} --het-group={}", srun_launcher, index);
  }
  return srun_launcher;
}

std::vector<int> expand_task_counts(std::string_view counts) {
  std::vector<int> expanded;
  for (const std::string& item : split(counts, ',')) {
    const std::size_t mark = item.ends_with(')') ? item.find("(x") : std::string::npos;
    const auto tasks = to_integer(item.substr(0, mark)).value_or(0);
    const auto nodes =
        mark == std::string::npos ? 1 : to_integer(item.substr(mark + 2, item.size() - mark - 3)).value_or(0);
    if (tasks < 1 || tasks > max_ranks || nodes < 1 || nodes > max_ranks - std::ssize(expanded))
      refuse("'{}' is not a count of tasks such as 2(x3), on at most {} nodes", item, max_ranks);
    expanded.insert(expanded.end(), nodes, static_cast<int>(tasks));
  }
  return expanded;
}

}  // namespace lockstep::launch
