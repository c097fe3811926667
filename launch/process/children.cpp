#include "launch/process/children.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "lib/os/descriptor.hpp"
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

std::vector<ProcessEntry> all_processes() {
  const auto id = [](std::string_view text) { return static_cast<pid_t>(to_integer(text).value_or(0)); };
  std::vector<ProcessEntry> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const pid_t pid = id(entry->path().filename().string());
    if (pid == 0) continue;
    // "pid (name) state parent group ...", where the name may hold anything.
    const std::string stat = read_small_file(entry->path() / "stat").value_or("");
    const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    if (fields.size() > 2) found.push_back({pid, id(fields[1]), id(fields[2]), fields[0] == "T"});
  }
  return found;
}

std::optional<ChildChange> next_child_change() {
  ChildChange change{};
  change.pid = waitpid(-1, &change.status, WNOHANG | WUNTRACED | WCONTINUED);
  return change.pid > 0 ? std::optional(change) : std::nullopt;
}

Adoption::Adoption() : older_(children()) {
  prctl(PR_GET_CHILD_SUBREAPER, &was_adopting_);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Adoption::~Adoption() {
  end_all();
  prctl(PR_SET_CHILD_SUBREAPER, was_adopting_);
}

void Adoption::spare_all() { older_ = children(); }

// Each death hands us the next generation.
void Adoption::end_all() const {
  for (const Deadline deadline(time_to_die); !deadline.passed();) {
    std::vector<pid_t> left = children();
    std::erase_if(left, [this](pid_t pid) { return std::ranges::count(older_, pid) > 0; });
    if (left.empty()) return;
    for (const pid_t pid : left) kill(pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (const pid_t pid : left) waitpid(pid, nullptr, WNOHANG);
  }
}

}  // namespace lockstep::launch
