#include "collectives/communicator/foreign_launch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "collectives/communicator/pals.hpp"
#include "collectives/engines/engine.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::detail {
namespace {

std::string value_of(const char* name) { return environment_variable(name).value_or(""); }
bool is_set(const char* name) { return environment_variable(name).has_value(); }

/// "NAME=value" for those that are set.
std::string assignments_of(std::initializer_list<const char*> names) {
  std::vector<std::string> values;
  for (const char* name : names) {
    if (is_set(name)) values.push_back(fmt::format("{}={}", name, value_of(name)));
  }
  return lockstep::join(values, " ");
}

ForeignLaunch placed_by(std::string name, const char* rank_variable, const char* size_variable) {
  const int size = launchers_integer(size_variable, 1, max_ranks);
  return {std::move(name), size == 1 ? 0 : launchers_integer(rank_variable, 0, size - 1), size};
}

bool counts_all(const char* local_size_variable, const ForeignLaunch& launch) {
  return to_integer(value_of(local_size_variable)) == launch.size;
}

ForeignLaunch by_open_mpi() {
  ForeignLaunch launch = placed_by("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  // Version 4's namespace is a hash of 16 bits, but its key is random.
  launch.job = assignments_of({"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"});
  if (counts_all("OMPI_COMM_WORLD_LOCAL_SIZE", launch) && !launch.job.empty()) {
    launch.local_job = launch.job + value_of("PMIX_SERVER_URI2");
  }
  launch.suits_open_mpi = true;
  // Some builds of MPICH speak PMIx.
  launch.suits_mpich = true;
  return launch;
}

/// A field of the process's status, which is 0 if it cannot be seen.
std::uint64_t status_field(pid_t process, const std::string& name, int base) {
  const std::string status = read_small_file(fmt::format("/proc/{}/status", process)).value_or("");
  const std::string label = "\n" + name + ":";
  const std::size_t at = status.find(label);
  return at == std::string::npos ? 0 : std::strtoull(&status[at + label.size()], nullptr, base);
}

pid_t parent_of(pid_t process) { return static_cast<pid_t>(status_field(process, "PPid", 10)); }

std::string command_line_of(pid_t process) {
  return read_small_file(fmt::format("/proc/{}/cmdline", process)).value_or("");
}

/// Hydra's variables do not name the job. Its proxy on this host, an ancestor of ours, does.
ForeignLaunch by_hydra() {
  ForeignLaunch launch = is_set("PMI_SIZE")
                             ? placed_by("Hydra's mpiexec", "PMI_RANK", "PMI_SIZE")
                             : placed_by("Hydra's mpiexec", "MPI_LOCALRANKID", "MPI_LOCALNRANKS");
  launch.suits_mpich = true;
  for (pid_t process = getppid(); process > 0; process = parent_of(process)) {
    const auto words = split(command_line_of(process), '\0');
    if (words.empty() || !words.front().ends_with("pmi_proxy")) continue;
    const auto flag = std::find(words.begin(), words.end() - 1, "--control-port");
    if (flag != words.end() - 1) launch.job = flag[1];
    if (counts_all("MPI_LOCALNRANKS", launch)) launch.local_job = fmt::format("{} {}", launch.job, process);
    break;
  }
  return launch;
}

/// "a[03-05,9]b[1-2],c" starts with "a03b1".
std::string first_of_node_list(std::string_view list) {
  std::string name;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    const std::size_t end = list[at] == '[' ? list.find(']', at) : std::string_view::npos;
    if (end == std::string_view::npos) {
      name += list[at];
    } else {
      name += list.substr(at + 1, list.find_first_of(",-]", at) - at - 1);
      at = end;
    }
  }
  return name;
}

/// Steps that are started from the shell of `srun --pty` inherit SLURM_PTY_PORT, so it says little. Only
/// that shell's task has a terminal, and it keeps job control: it ignores SIGTTOU, and gives its commands
/// process groups of their own. A program that `srun --pty` starts itself does neither.
bool is_typed_in_task(pid_t task) {
  if (!is_set("SLURM_PTY_PORT")) return false;
  std::error_code unseen;
  const std::string input = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/0", task), unseen);
  if (unseen) return static_cast<bool>(Descriptor(open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC)));
  const bool has_job_control = ((status_field(task, "SigIgn", 16) >> (SIGTTOU - 1)) & 1) != 0;
  return input.starts_with("/dev/pts/") && (has_job_control || getpgrp() != task);
}

/// Whether srun started several tasks that all run this program. A batch script and what is typed in the
/// shell of salloc or `srun --pty` run alone.
bool is_one_of_slurms_tasks() {
  constexpr std::int64_t first_special_step = 0xfffffff0;
  if (environment_variable("SLURM_STEP_NUM_TASKS").value_or("1") == "1") return false;
  if (to_integer(value_of("SLURM_STEP_ID")).value_or(0) >= first_special_step) return false;
  if (value_of("SLURM_PROCID") != "0") return true;
  const auto task = static_cast<pid_t>(to_integer(value_of("SLURM_TASK_PID")).value_or(0));
  // A batch script has the variables of the step from which it was submitted.
  return command_line_of(parent_of(task)).find(".batch]") == std::string::npos && !is_typed_in_task(task);
}

ForeignLaunch by_slurm() {
  ForeignLaunch launch = placed_by("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  launch.job = assignments_of({"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID"});
  if (value_of("SLURM_STEP_NUM_NODES") == "1") launch.local_job = launch.job;
  launch.first_host = first_of_node_list(value_of("SLURM_STEP_NODELIST"));
  launch.suits_open_mpi = is_set("PMIX_RANK") || is_set("PMI_RANK");
  // Vendors' builds have ways of their own to ask Slurm.
  launch.suits_mpich = true;
  return launch;
}

ForeignLaunch by_pmi() {
  ForeignLaunch launch = placed_by("the launcher that set PMI_SIZE", "PMI_RANK", "PMI_SIZE");
  launch.suits_open_mpi = launch.suits_mpich = true;
  return launch;
}

/// Nothing if it does not tell how many ranks there are.
std::optional<ForeignLaunch> by_pals() {
  const auto application = read_pals_application(read_small_file(value_of("PALS_APINFO")).value_or(""));
  const char* size_variable = is_set("PMI_SIZE") ? "PMI_SIZE" : "WORLD_SIZE";
  if (!application && !is_set(size_variable)) return std::nullopt;
  const int size = application ? application->ranks : launchers_integer(size_variable, 1, max_ranks);
  if (size > max_ranks) refuse("Cray PALS started {} ranks, and a job takes up to {}", size, max_ranks);
  ForeignLaunch launch{"Cray PALS", launchers_integer("PALS_RANKID", 0, size - 1), size};
  launch.job = assignments_of({"PALS_APID"});
  if (application ? application->hosts == 1 : counts_all("PALS_LOCAL_SIZE", launch))
    launch.local_job = launch.job;
  if (application) launch.first_host = application->first_host;
  launch.suits_open_mpi = launch.suits_mpich = true;
  return launch;
}

ForeignLaunch by_torch(std::string name) {
  ForeignLaunch launch = placed_by(std::move(name), "RANK", "WORLD_SIZE");
  // Each host counts restarts by itself, so the count names the job only on one.
  launch.job = assignments_of({"TORCHELASTIC_RUN_ID", "MASTER_PORT"});
  launch.first_host = value_of("MASTER_ADDR");
  const bool is_local = is_set("LOCAL_WORLD_SIZE")
                            ? counts_all("LOCAL_WORLD_SIZE", launch)
                            : launch.first_host == "localhost" || launch.first_host == "127.0.0.1";
  if (is_local && !launch.job.empty()) {
    // The file is FOLDER/RANK/error.json, in a folder that this agent made.
    std::string folder = value_of("TORCHELASTIC_ERROR_FILE");
    for (int level = 0; level < 2; ++level) folder = folder.substr(0, folder.rfind('/'));
    launch.local_job = fmt::format("{} {} {}", launch.job, value_of("TORCHELASTIC_RESTART_COUNT"), folder);
  }
  return launch;
}

/// A launcher's variables pass through those that it starts, so the ones that are usually inside come first.
std::optional<ForeignLaunch> innermost_launch() {
  if (is_set("TORCHELASTIC_RUN_ID")) return by_torch("torchrun");
  if (is_set("MPI_LOCALRANKID")) return by_hydra();
  if (is_set("OMPI_COMM_WORLD_SIZE")) return by_open_mpi();
  const bool counts_otherwise =
      is_set("RANK") && is_set("WORLD_SIZE") && value_of("WORLD_SIZE") != value_of("SLURM_STEP_NUM_TASKS");
  if (is_one_of_slurms_tasks() && !counts_otherwise) return by_slurm();
  if (is_set("RANK") && is_set("WORLD_SIZE")) return by_torch("the launcher that set WORLD_SIZE");
  std::optional<ForeignLaunch> launch = is_set("PALS_RANKID") ? by_pals() : std::nullopt;
  if ((!launch || launch->size == 1) && is_set("PMI_SIZE")) launch = by_pmi();
  // srun sets the variables of these two as well, also for a shell that runs alone.
  if (launch && launch->rank == 0 && counts_all("SLURM_STEP_NUM_TASKS", *launch)) launch->size = 1;
  return launch;
}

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

}  // namespace

bool ForeignLaunch::suits(const std::string& library) const {
  if (library == "Open MPI") return suits_open_mpi;
  return suits_mpich || (library.find("MPI") == std::string::npos && library != "MVAPICH");
}

std::optional<ForeignLaunch> foreign_launch() {
  if (is_under_our_launcher()) return std::nullopt;
  std::optional<ForeignLaunch> launch = innermost_launch();
  return launch && launch->size > 1 ? launch : std::nullopt;
}

bool is_one_of_several() {
  for (const char* name : {"LOCKSTEP_SIZE", "OMPI_COMM_WORLD_SIZE", "TORCHELASTIC_RUN_ID"}) {
    if (environment_variable(name).value_or("1") != "1") return true;
  }
  // A shell that srun started has these too, and is no rank.
  const bool may_be_rank = is_set("PMI_SIZE") || is_set("PALS_RANKID");
  return is_one_of_slurms_tasks() || (may_be_rank && foreign_launch());
}

void refuse_unknown_launcher() {
  if (is_under_our_launcher() || innermost_launch()) return;
  constexpr std::string_view remedy = "so each would be a world of one; set WORLD_SIZE to their number";
  if (is_set("PALS_RANKID") && !is_set("SLURM_STEP_NUM_TASKS"))
    refuse("Cray PALS started this process, but PALS_APINFO does not say with how many others, {}", remedy);
  // Rank 0 may be alone, but the others end the job.
  for (const char* name : {"PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "MV2_COMM_WORLD_RANK",
                           "JSM_NAMESPACE_RANK", "FLUX_TASK_RANK", "HOROVOD_RANK"}) {
    if (environment_variable(name).value_or("0") == "0") continue;
    refuse(
        "{} says that this is one of several processes, but Lockstep does not know their launcher, {}, "
        "and RANK to ${}",
        name, remedy, name);
  }
}

void refuse_larger_world_size() {
  if (const auto promised = to_integer(value_of("WORLD_SIZE")).value_or(1); promised > 1) {
    refuse("WORLD_SIZE is {}, but without RANK each process would be a world of one; set both, or neither",
           promised);
  }
}

void forget_foreign_launch() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const std::string_view text = *entry; is_launchers_own(text))
      names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

int rank_from_vendor() {
  // Hydra's comes first, since an outer launcher's PMIX_RANK passes through it.
  for (const char* name : {is_set("MPI_LOCALRANKID") ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                           "PMI_RANK", "SLURM_PROCID"}) {
    if (const auto rank = to_integer(value_of(name))) return static_cast<int>(*rank);
  }
  refuse("the plug-in's launcher set none of OMPI_COMM_WORLD_RANK, PMIX_RANK, PMI_RANK and SLURM_PROCID");
}

int descriptor_to_hydra() {
  return is_set("MPI_LOCALRANKID") ? static_cast<int>(to_integer(value_of("PMI_FD")).value_or(-1)) : -1;
}

bool is_under_our_launcher() { return is_set("LOCKSTEP_RANK") || is_set("LOCKSTEP_PLUGIN_RANK"); }

int launchers_integer(const char* name, int least, int most) {
  if (!is_set(name)) refuse("a launcher's variables are set, but {} is not among them", name);
  const auto value = to_integer(value_of(name));
  if (!value || *value < least || *value > most) {
    refuse("{} is '{}', but must be a whole number from {} to {}", name, value_of(name), least, most);
  }
  return static_cast<int>(*value);
}

}  // namespace lockstep::detail
