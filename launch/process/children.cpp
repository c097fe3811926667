#include "launch/process/children.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/folder.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

/// Only a process that is stuck in the kernel takes this long to die.
constexpr Seconds time_to_die{30};

std::vector<pid_t> children() {
  siginfo_t any{};
  if (waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  std::vector<pid_t> found;
  for (const ProcessEntry& entry : all_processes()) {
    if (entry.parent == getpid()) found.push_back(entry.pid);
  }
  return found;
}

}  // namespace

std::optional<ProcessEntry> find_process(pid_t pid) {
  // "pid (name) state parent group ...", where the name may hold anything, and the 22nd is the start time.
  const std::string stat = read_small_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (fields.size() < 20) return std::nullopt;
  return ProcessEntry{.pid = pid,
                      .parent = static_cast<pid_t>(to_integer(fields[1]).value_or(0)),
                      .group = static_cast<pid_t>(to_integer(fields[2]).value_or(0)),
                      .start_time = to_integer(fields[19]).value_or(0),
                      .is_stopped = fields[0] == "T",
                      .is_zombie = fields[0] == "Z" || fields[0] == "X"};
}

std::vector<ProcessEntry> all_processes() {
  std::vector<ProcessEntry> found;
  for (const std::filesystem::path& folder : list_folder("/proc")) {
    const auto pid = to_integer(folder.filename().string());
    if (const auto entry = pid ? find_process(static_cast<pid_t>(*pid)) : std::nullopt)
      found.push_back(*entry);
  }
  return found;
}

std::vector<ChildChange> reap_children() {
  std::vector<ChildChange> changes;
  for (ChildChange next{}; (next.pid = waitpid(-1, &next.status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;)
    changes.push_back(next);
  return changes;
}

std::string describe_ending(int status) {
  return WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

std::string signal_name(int number) {
  // sigabbrev_np is too new for the C libraries of many clusters.
  constexpr std::array<std::pair<int, std::string_view>, 19> names{{
      {SIGHUP, "HUP"},   {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},   {SIGTRAP, "TRAP"},
      {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGKILL, "KILL"}, {SIGUSR1, "USR1"},
      {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"}, {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"}, {SIGTERM, "TERM"},
      {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}, {SIGSYS, "SYS"},   {SIGIO, "IO"},
  }};
  for (const auto& [known, name] : names) {
    if (known == number) return fmt::format("SIG{}", name);
  }
  return fmt::format("signal {}", number);
}

Subreaper::Subreaper() : older_(children()) {
  prctl(PR_GET_CHILD_SUBREAPER, &was_subreaper_);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Subreaper::~Subreaper() { prctl(PR_SET_CHILD_SUBREAPER, was_subreaper_); }

void Subreaper::spare_all() { older_ = children(); }

// Each death hands us the next generation.
void Subreaper::kill_all() const {
  for (const Deadline deadline(time_to_die); !deadline.passed();) {
    std::vector<pid_t> left = children();
    std::erase_if(left, [this](pid_t pid) { return std::ranges::count(older_, pid) > 0; });
    if (left.empty()) return;
    for (const pid_t pid : left) kill(pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    reap_children();
  }
}

}  // namespace lockstep::launch
