#include "collectives/launch/hosts/slurm.hpp"

#include "collectives/engines/engine.hpp"
#include "collectives/launch/hosts/host_list.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {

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

std::optional<Cluster> slurm_allocation() {
  const auto nodes = environment_variable("SLURM_JOB_NODELIST");
  if (!nodes || !environment_variable("SLURM_JOB_ID")) return std::nullopt;
  // Somebody has spread the work already: srun, mpirun or an outer lockstep.
  if (environment_variable("SLURM_STEP_NUM_TASKS").value_or("1") != "1") return std::nullopt;
  for (const char* name : {"LOCKSTEP_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "TORCHELASTIC_RUN_ID"}) {
    if (environment_variable(name).value_or("1") != "1") return std::nullopt;
  }
  Cluster cluster{.launcher = srun_launcher};
  std::vector<int> tasks;
  try {
    cluster.hosts = parse_hosts(*nodes);
    tasks = expand_task_counts(environment_variable("SLURM_TASKS_PER_NODE").value_or(""));
  } catch (const Error& error) {
    refuse("cannot read SLURM_JOB_NODELIST and SLURM_TASKS_PER_NODE: {}", error.what());
  }
  if (cluster.hosts.empty()) return std::nullopt;
  const std::string& first = cluster.hosts.front().name;
  if (cluster.hosts.size() == 1 && (is_this_host(first) || environment_variable("SLURMD_NODENAME") == first))
    return std::nullopt;
  // Within `srun --pty bash` the counts are those of that one step.
  if (tasks.size() == cluster.hosts.size()) {
    for (std::size_t i = 0; i < tasks.size(); ++i) cluster.hosts[i].slots = tasks[i];
  }
  return cluster;
}

}  // namespace lockstep::launch
