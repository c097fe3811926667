#include "launch/process/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

/// This process's environment as "NAME=value" entries, with the changes made in order. Whatever an outer
/// job said about a rank is left out.
std::vector<std::string> environment_with(const Variables& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  const auto unset = [&entries](const std::string& name) {
    std::erase_if(entries,
                  [start = name + "="](const std::string& entry) { return entry.starts_with(start); });
  };
  for (const char* name : {"LOCKSTEP_RANK", "LOCKSTEP_PLUGIN_RANK", replies_variable, positions_variable,
                           spool_variable, shim_variable})
    unset(name);
  for (const auto& [name, value] : changes) {
    unset(name);
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<cpu_set_t> mask_of(const std::vector<int>& cpus) {
  if (cpus.empty()) return {};
  std::vector<cpu_set_t> mask(static_cast<std::size_t>(std::ranges::max(cpus)) / CPU_SETSIZE + 1);
  for (const int cpu : cpus) CPU_SET_S(cpu, mask.size() * sizeof(cpu_set_t), mask.data());
  return mask;
}

bool kill_my_group_on_hangup(const Descriptor& end) {
  return fcntl(end.get(), F_SETOWN, -getpid()) == 0 && fcntl(end.get(), F_SETSIG, SIGKILL) == 0 &&
         fcntl(end.get(), F_SETFL, O_ASYNC) == 0;
}

/// Everything that the child needs, made beforehand: after a fork among threads it may not allocate.
class ChildSetup {
 public:
  explicit ChildSetup(const Process::Setup& setup)
      : setup_(setup),
        path_(require_program(setup.command.front())),
        words_(setup.command),
        entries_(environment_with(setup.variables)),
        mask_(mask_of(setup.cpus)) {}

  /// Returns only on failure, with the reason in errno.
  void exec(const Pipe& kill_pipe) const {
    if (tie_to_parent(kill_pipe) && take_streams() && take_cpus()) {
      reset_signals();
      execve(path_.c_str(), arguments_.data(), environment_.data());
    }
  }

 private:
  [[nodiscard]] bool tie_to_parent(const Pipe& kill_pipe) const {
    if (setpgid(0, 0) != 0) return false;
    if (setup_.outlives_us) return true;
    if (prctl(PR_SET_PDEATHSIG, setup_.cleans_up ? SIGTERM : SIGKILL) != 0) return false;
    if (getppid() != parent_) _exit(1);
    return setup_.cleans_up ||
           (kill_my_group_on_hangup(kill_pipe.reader) && kill_my_group_on_hangup(kill_pipe.writer));
  }

  [[nodiscard]] bool take_streams() const {
    const int input = setup_.input >= 0 ? setup_.input : open("/dev/null", O_RDONLY | O_CLOEXEC);
    return input >= 0 && dup2(input, 0) >= 0 && dup2(setup_.output, 1) >= 0 && dup2(setup_.errors, 2) >= 0;
  }

  [[nodiscard]] bool take_cpus() const {
    return mask_.empty() || sched_setaffinity(0, mask_.size() * sizeof(cpu_set_t), mask_.data()) == 0;
  }

  static void reset_signals() {
    for (const int number : {SIGINT, SIGTERM, SIGCHLD, SIGPIPE}) std::signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
  }

  const Process::Setup& setup_;
  pid_t parent_ = getpid();
  std::string path_;
  std::vector<std::string> words_;
  std::vector<std::string> entries_;
  std::vector<char*> arguments_ = pointers_to(words_);
  std::vector<char*> environment_ = pointers_to(entries_);
  std::vector<cpu_set_t> mask_;
};

/// The child starts with every signal blocked, so that it never runs the parent's handlers.
pid_t fork_with_signals_blocked() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = fork();
  if (pid != 0) pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

}  // namespace

Process::Process(const Setup& setup) {
  const ChildSetup child(setup);
  Pipe trouble = Pipe::open();
  pid_ = fork_with_signals_blocked();
  if (pid_ < 0) fail_system("start a process");
  int reason = 0;
  if (pid_ == 0) {
    child.exec(kill_pipe_);
    reason = errno;
    [[maybe_unused]] const ssize_t written = write(trouble.writer.get(), &reason, sizeof reason);
    _exit(127);
  }
  trouble.writer = {};
  if (TEMP_FAILURE_RETRY(read(trouble.reader.get(), &reason, sizeof reason)) <= 0) return;
  waitpid(pid_, nullptr, 0);
  refuse("cannot run '{}': {}", setup.command.front(),
         reason == ENOENT ? "the interpreter that it names is missing" : errno_text(reason));
}

void Process::signal(int number) const {
  if (!status_) signal_group(pid_, number);
}

void Process::note(const std::vector<ChildChange>& changes) {
  for (const ChildChange& change : changes) {
    if (change.pid == pid_ && has_ended(change.status) && !status_) status_ = change.status;
  }
}

void Process::wait(Seconds span) {
  for (const Deadline deadline(span); !status_ && !deadline.passed(); note(reap_children()))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void signal_group(pid_t group, int number) {
  kill(-group, number);
  kill(-group, SIGCONT);
}

void allow_descriptors(int ranks) {
  // Three pipes to read, both ends of the one that kills it, and two connections to the store for each.
  const rlim_t needed = 64 + 7 * static_cast<rlim_t>(ranks);
  const rlim_t ample = 256 + 12 * static_cast<rlim_t>(ranks);
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= ample) return;
  limit.rlim_cur = std::min(ample, limit.rlim_max);
  if (limit.rlim_cur < needed || setrlimit(RLIMIT_NOFILE, &limit) != 0) {
    refuse("{} ranks need {} open files, and the limit is {}; raise `ulimit -Hn`", ranks, needed,
           limit.rlim_max);
  }
}

std::string require_program(const std::string& name) {
  if (const auto path = find_program(name)) return *path;
  const bool exists = access(name.c_str(), F_OK) == 0;
  if (name.find('/') != std::string::npos) {
    refuse("cannot run '{}': {}", name, exists ? "it is not an executable file" : "there is no such file");
  }
  refuse("cannot run '{}': there is no such program on PATH{}", name,
         exists ? fmt::format("; for the one in this folder, write ./{}", name) : "");
}

}  // namespace lockstep::launch
