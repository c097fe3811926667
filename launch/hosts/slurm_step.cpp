#include "launch/hosts/slurm_step.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "launch/hosts/host_list.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// Longer than scontrol itself waits for a busy controller by default.
constexpr Seconds time_for_scontrol{30};

/// Each says that a step cannot simply inherit the job's GPUs.
constexpr auto uneven_gpu_requests = std::to_array<std::string_view>(
    {"SLURM_GPUS", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK", "SLURM_NTASKS_PER_GPU"});
/// Like those, each makes a step ask for a part of the job, binds it to a part, or is refused beside our
/// flags.
constexpr auto other_requests = std::to_array<std::string_view>(
    {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_TRES_PER_TASK",
     "SLURM_TRES_BIND", "SLURM_GPUS_PER_NODE", "SLURM_GPU_BIND", "SLURM_GRES", "SLURM_STEP_GRES",
     "SLURM_NTASKS_PER_TRES", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU", "SLURM_MEM_PER_NODE",
     "SLURM_MEM_BIND", "SLURM_EXACT", "SLURM_EXCLUSIVE"});

/// The "NAME=value" of those that are set. A heterogeneous job has each for every component too.
std::vector<std::string> assignments_to(std::span<const std::string_view> names) {
  std::vector<std::string> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t end = std::min({text.find('='), text.find("_HET_GROUP_"), text.find("_PACK_GROUP_")});
    if (std::ranges::count(names, text.substr(0, end)) > 0) found.emplace_back(text);
  }
  return found;
}

/// What scontrol prints, its errors included. It is no Process, whose wait() would reap the job's children
/// too.
std::string describe_job(std::string job) {
  std::array<std::string, 4> words{"scontrol", "--details", "show", "job"};
  std::array<char*, 6> arguments{words[0].data(), words[1].data(), words[2].data(), words[3].data(),
                                 job.data()};
  Pipe output = Pipe::open();
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&streams, output.writer.get(), fd);
  pid_t child = 0;
  const int trouble = posix_spawnp(&child, arguments[0], &streams, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  if (trouble != 0) refuse("it cannot be run: {}", errno_text(trouble));
  output.writer = {};

  std::string text;
  std::array<char, 4096> block{};
  ssize_t got = 1;
  for (const Deadline deadline(time_for_scontrol);
       got > 0 && !deadline.passed() && wait_until_ready(output.reader.get(), POLLIN, deadline);) {
    got = TEMP_FAILURE_RETRY(read(output.reader.get(), block.data(), block.size()));
    if (got > 0) text.append(block.data(), static_cast<std::size_t>(got));
  }
  kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (got > 0) refuse("it did not end within {:g} s", time_for_scontrol.count());
  return text;
}

/// "gpu:a100:2" from "gres:gpu:a100:2" or "gres/gpu:a100=2", as versions of Slurm spell it. CPUs are left
/// out.
std::vector<std::string> resources_in(std::string_view list) {
  std::vector<std::string> resources;
  for (std::string item : split(list, ',')) {
    std::ranges::replace(item, '=', ':');
    if (item.starts_with("gres:") || item.starts_with("gres/")) item.erase(0, item.find_first_of(":/") + 1);
    if (!item.starts_with("cpu:")) resources.push_back(item);
  }
  return resources;
}

bool is_gpu(std::string_view resource) { return resource.substr(0, resource.find_first_of(":(")) == "gpu"; }

/// 3 for "gpu:a100:2(IDX:0,2),gpu:v100(IDX:3),nic:1(IDX:0)". Not every version prints the counts.
std::int64_t count_gpus(std::string_view granted) {
  constexpr std::string_view mark = "(IDX:";
  std::int64_t count = 0;
  for (const std::string& part : split(granted, ')')) {
    const std::size_t at = part.find(mark);
    if (at == std::string::npos) continue;
    const std::size_t comma = part.rfind(',', at);
    if (is_gpu(part.substr(comma == std::string::npos ? 0 : comma + 1)))
      count += std::ssize(parse_hosts(fmt::format("gpu[{}]", part.substr(at + mark.size()))));
  }
  return count;
}

/// What scontrol says of a job, or of one component of a heterogeneous job.
struct JobRecord {
  void take(std::string_view key, std::string_view value) {
    if (key == "Nodes") nodes = value;
    if (key == "GRES") granted.emplace_back(nodes, value);
    if (key == "NtasksPerTRES") is_uneven = is_uneven || to_integer(value).value_or(0) > 0;
    if (!key.starts_with("TresPer")) return;
    for (const std::string& resource : resources_in(value)) {
      if (key == "TresPerNode" && !is_gpu(resource)) others.push_back(resource);
      if (key == "TresPerNode" || !is_gpu(resource)) continue;
      is_uneven = true;
      if (key == "TresPerJob") total += to_integer(resource.substr(resource.rfind(':') + 1)).value_or(1);
    }
  }

  void add_flags(FlagsByNode& flags) const {
    if (!is_uneven) return;
    for (const auto& [list, resources] : granted) {
      // An exclusive job has all of a node's GPUs, but a step may not ask for more than the job did.
      const std::int64_t gpus = total > 0 ? std::min(total, count_gpus(resources)) : count_gpus(resources);
      // Of the three flags for GPUs, only this one is taken however the job's are spread.
      std::vector<std::string> own{gpus > 0 ? fmt::format("--gpus={}", gpus) : "--gres=none"};
      // A step that asks for one resource inherits no other.
      if (gpus > 0 && !others.empty()) own.push_back("--gres=" + join(others, ","));
      for (const HostSlots& node : parse_hosts(list)) flags[node.name] = own;
    }
  }

  /// Not so for another task of the same job array, which scontrol may print too.
  bool is_ours = false;
  /// Whether it asked for GPUs other than by the node, and how many for the whole job, or 0.
  bool is_uneven = false;
  std::int64_t total = 0;
  /// What else it asked for on each node.
  std::vector<std::string> others;
  /// Lists of nodes, and what it has on each of them.
  std::vector<std::pair<std::string, std::string>> granted;
  std::string nodes;
};

/// scontrol is asked once, however many nodes and jobs a command has.
std::vector<std::string> gpu_flags_for(const std::string& node) {
  static const auto answer = []() -> std::pair<FlagsByNode, std::string> {
    const std::string job = environment_variable("SLURM_JOB_ID").value_or("");
    try {
      return {gpu_flags_in(describe_job(job), job), ""};
    } catch (const Error& error) {
      return {{}, error.what()};
    }
  }();
  const auto& [flags, trouble] = answer;
  if (const auto requests = assignments_to(uneven_gpu_requests); !trouble.empty() && !requests.empty()) {
    refuse(
        "with {}, scontrol must say which nodes have the job's GPUs, but {}; ask for them with "
        "--gpus-per-node",
        requests.front(), trouble);
  }
  return flags.contains(node) ? flags.at(node) : std::vector<std::string>();
}

}  // namespace

FlagsByNode gpu_flags_in(std::string_view description, const std::string& job) {
  std::vector<JobRecord> records;
  for (const std::string& line : split(description, '\n')) {
    if (line.starts_with("JobId=")) records.emplace_back();
    // Other lines may hold any words of the user's, as a comment does.
    const auto starts = [&](std::string_view key) { return trim(line).starts_with(key); };
    const bool is_heading = line.starts_with("JobId=");
    if (records.empty() || !(is_heading || starts("Nodes=") || starts("TresPer") || starts("NtasksPerTRES")))
      continue;
    for (const std::string& word : split(line.substr(0, line.find(" JobName=")), ' ')) {
      const std::string key = word.substr(0, word.find_first_of("=:"));
      const std::string value = word.substr(std::min(key.size() + 1, word.size()));
      if ((key == "JobId" || key == "HetJobId") && value == job) records.back().is_ours = true;
      records.back().take(key, value);
    }
  }
  std::erase_if(records, [](const JobRecord& record) { return !record.is_ours; });
  if (records.empty()) refuse("it printed '{}'", trim(description).substr(0, 200));
  FlagsByNode flags;
  for (const JobRecord& record : records) record.add_flags(flags);
  return flags;
}

std::vector<std::string> step_with_whole_share(std::vector<std::string> srun, const std::string& node,
                                               const std::vector<std::string>& command) {
  const auto append = [](std::vector<std::string>& words, const std::vector<std::string>& more) {
    words.insert(words.end(), more.begin(), more.end());
  };
  append(srun, gpu_flags_for(node));
  std::vector<std::string> inherited = assignments_to(uneven_gpu_requests);
  append(inherited, assignments_to(other_requests));
  if (inherited.empty()) {
    append(srun, command);
    return srun;
  }
  std::vector<std::string> words{"env"};
  for (const std::string& assignment : inherited)
    append(words, {"-u", assignment.substr(0, assignment.find('='))});
  append(words, srun);
  words.emplace_back("env");
  append(words, inherited);
  // `env` would take such a path for one more variable.
  if (command.front().find('=') != std::string::npos) append(words, {"sh", "-c", "exec \"$@\"", "sh"});
  append(words, command);
  return words;
}

}  // namespace lockstep::launch
