#include "lib/os/process_watch.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace lockstep {
namespace {

#ifdef SYS_pidfd_open
constexpr long pidfd_open_number = SYS_pidfd_open;
#else
/// Older headers lack it, but the program may run on a newer kernel. Only Alpha, IA-64 and MIPS differ.
constexpr long pidfd_open_number = 434;
#endif

/// A process that has ended stays there, as a zombie, until its parent asks for its status.
bool stat_shows_end(int stat) {
  std::array<char, 1024> buffer{};
  const ssize_t got = pread(stat, buffer.data(), buffer.size(), 0);
  if (got <= 0) return got < 0 && errno == ESRCH;
  // "pid (name) state ...", where the name may hold anything, and the 20th is the number of threads.
  std::string_view fields(buffer.data(), static_cast<std::size_t>(got));
  fields.remove_prefix(fields.rfind(')') + 1);
  if (!fields.starts_with(" Z ") && !fields.starts_with(" X ")) return false;
  for (int field = 2; field < 20; ++field) fields.remove_prefix(fields.find(' ') + 1);
  // The state is that of the first thread, which may have left the others at work.
  return fields.starts_with("1 ") || fields.starts_with("0 ");
}

}  // namespace

void ProcessWatch::add(pid_t pid) {
  Watched process{.pid = pid, .pidfd = Descriptor(static_cast<int>(syscall(pidfd_open_number, pid, 0)))};
  if (!process.pidfd)
    process.stat = Descriptor(open(("/proc/" + std::to_string(pid) + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  pidfds_.push_back({process.pidfd.get(), POLLIN, 0});
  processes_.push_back(std::move(process));
}

void ProcessWatch::look() {
  poll_for(pidfds_, Seconds(0));
  for (std::size_t index = 0; index < processes_.size(); ++index) {
    Watched& process = processes_[index];
    if (process.has_ended) continue;
    if (process.pidfd) {
      process.has_ended = pidfds_[index].revents != 0;
    } else if (process.stat) {
      process.has_ended = stat_shows_end(process.stat.get());
    } else {
      process.has_ended = kill(process.pid, 0) != 0 && errno == ESRCH;
    }
  }
}

}  // namespace lockstep
