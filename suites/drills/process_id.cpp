#include "suites/drills/process_id.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "lib/os/descriptor.hpp"
#include "lib/os/folder.hpp"
#include "lib/text.hpp"

namespace lockstep::drill {
namespace {

struct ProcessEntry {
  ProcessId id;
  pid_t parent;
};

/// Nothing for a process that has ended.
std::optional<ProcessEntry> look_up(pid_t pid) {
  // "pid (name) state parent ...", where the name may hold anything, and the 22nd field is the start time.
  const std::string stat = read_small_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (fields.size() < 20 || fields[0] == "Z" || fields[0] == "X") return std::nullopt;
  return ProcessEntry{{pid, to_integer(fields[19]).value_or(0)},
                      static_cast<pid_t>(to_integer(fields[1]).value_or(0))};
}

}  // namespace

ProcessId ProcessId::self() { return look_up(getpid()).value().id; }

bool ProcessId::signal(int number, int value) const {
  const auto now = look_up(pid);
  if (!now || now->id != *this) return false;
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
  for (const auto& folder : list_folder("/proc")) {
    const auto pid = to_integer(folder.filename().string());
    if (const auto found = pid ? look_up(static_cast<pid_t>(*pid)) : std::nullopt)
      children[found->parent].push_back(found->id);
  }
  std::vector<ProcessId> processes = std::exchange(children[getpid()], {});
  for (std::size_t i = 0; i < processes.size(); ++i) {
    const std::vector<ProcessId> next = std::exchange(children[processes[i].pid], {});
    processes.insert(processes.end(), next.begin(), next.end());
  }
  return processes;
}

}  // namespace lockstep::drill
