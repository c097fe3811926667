#include "suites/drills/process_id.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <utility>

#include "launch/process/children.hpp"
#include "lib/os/folder.hpp"

namespace lockstep::drill {

ProcessId ProcessId::self() { return {getpid(), launch::find_process(getpid()).value().start_time}; }

bool ProcessId::signal(int number, int value) const {
  const auto now = launch::find_process(pid);
  if (!now || now->is_zombie || now->start_time != start_time) return false;
  return (number >= SIGRTMIN ? sigqueue(pid, number, {.sival_int = value}) : kill(pid, number)) == 0;
}

std::vector<std::string> ProcessId::written_files() const {
  std::vector<std::string> files;
  for (const auto& link : list_folder(fmt::format("/proc/{}/fd", pid))) {
    std::error_code error;
    using std::filesystem::perms;
    const perms mode = std::filesystem::symlink_status(link, error).permissions();
    if ((mode & perms::owner_write) != perms::none)
      files.push_back(std::filesystem::read_symlink(link, error));
  }
  return files;
}

std::vector<ProcessId> descendants() {
  std::map<pid_t, std::vector<ProcessId>> children;
  for (const launch::ProcessEntry& entry : launch::all_processes()) {
    if (!entry.is_zombie) children[entry.parent].push_back({entry.pid, entry.start_time});
  }
  std::vector<ProcessId> processes = std::exchange(children[getpid()], {});
  for (std::size_t i = 0; i < processes.size(); ++i) {
    const std::vector<ProcessId> next = std::exchange(children[processes[i].pid], {});
    processes.insert(processes.end(), next.begin(), next.end());
  }
  return processes;
}

}  // namespace lockstep::drill
