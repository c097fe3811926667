#include "launch/hosts/slurm.hpp"

#include <set>

#include "collectives/engines/engine.hpp"
#include "launch/hosts/host_list.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// `suffix` ends the names of that component's variables.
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

}  // namespace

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

std::vector<HostSlots> slurm_nodes() {
  if (!environment_variable("SLURM_JOB_ID")) return {};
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

std::string srun_launcher_for(const std::string& node) {
  if (!environment_variable("SLURM_HET_SIZE")) return srun_launcher;
  static const std::vector<std::vector<HostSlots>> components = read_components();
  for (std::size_t index = 0; index < components.size(); ++index) {
    if (std::ranges::count(components[index], node, &HostSlots::name) > 0)
      return fmt::format("{} --het-group={}", srun_launcher, index);
  }
  return srun_launcher;
}

}  // namespace lockstep::launch
