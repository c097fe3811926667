#include "log.hpp"

#include <fcntl.h>
#include <poll.h>
#include <strings.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>

#include "background.hpp"
#include "gpu.hpp"

namespace lockstep::plugins::nccl {
namespace {

bool mentions(const std::string& line, const char* words) { return line.find(words) != std::string::npos; }

/// From a line such as "Channel 00/0 : 0[0] -> 1[1] [send] via NET/IB/0/GDRDMA".
void note_transport(const std::string& line, std::set<std::string>& transports) {
  if (mentions(line, "NVLS comm ")) transports.insert("NVLS");
  for (const std::string name : {"P2P", "SHM", "COLLNET"}) {
    if (mentions(line, (" via " + name).c_str())) transports.insert(name);
  }
  if (const std::size_t via = line.find(" via NET/"); via != std::string::npos) {
    const std::size_t start = via + 5;
    transports.insert(line.substr(start, line.find('/', start + 4) - start));
  }
}

/// NCCL's own rule for the name: %h is the host up to its first dot, and %p the process.
std::string expanded(const std::string& pattern) {
  std::string name;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char code = pattern[at] == '%' ? pattern[at + 1] : '\0';
    if (code == 'h') {
      name += host_name().substr(0, host_name().find('.'));
    } else {
      name += code == 'p' ? std::to_string(getpid()) : std::string(1, pattern[at]);
    }
    if (code == 'h' || code == 'p' || code == '%') ++at;
  }
  return name;
}

class Log {
 public:
  /// Never destroyed: its thread outlives main().
  static Log& of_process() {
    static Log& log = *new Log;
    return log;
  }

  std::set<std::string> transports() {
    drain();
    const std::scoped_lock lock(mutex_);
    std::ifstream file(users_file_);
    for (std::string line; std::getline(file, line);) note_transport(line, transports_);
    return transports_;
  }

 private:
  Log() {
    if (const char* file = std::getenv("NCCL_DEBUG_FILE")) {
      users_file_ = expanded(file);
      return;
    }
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    reader_ = ends[0];
    fcntl(reader_, F_SETFL, O_NONBLOCK);
    start_detached([this] {
      pollfd readable{.fd = reader_, .events = POLLIN};
      while (poll(&readable, 1, -1) >= 0 && (readable.revents & POLLIN) != 0) drain();
    });

    const char* level = std::getenv("NCCL_DEBUG");
    const auto is = [level](const char* name) { return level != nullptr && strcasecmp(level, name) == 0; };
    shows_all_ = is("INFO") || is("ABORT") || is("TRACE");
    shows_warnings_ = is("WARN");
    shows_version_ = is("WARN") || is("VERSION");
    if (!shows_all_) {
      setenv("NCCL_DEBUG", "INFO", 1);
      // It logs nothing for each call.
      setenv("NCCL_DEBUG_SUBSYS", "INIT", 1);
    }
    setenv("NCCL_DEBUG_FILE", ("/proc/self/fd/" + std::to_string(ends[1])).c_str(), 1);
  }

  void drain() {
    const std::scoped_lock lock(mutex_);
    std::array<char, 4096> block{};
    for (ssize_t bytes = 0; (bytes = read(reader_, block.data(), block.size())) > 0;) {
      for (const char letter : std::string_view(block.data(), static_cast<std::size_t>(bytes))) {
        line_ += letter;
        if (letter == '\n') take_line();
      }
    }
  }

  void take_line() {
    note_transport(line_, transports_);
    if (shows_all_ || (shows_warnings_ && mentions(line_, "NCCL WARN")) ||
        (shows_version_ && mentions(line_, "NCCL version"))) {
      std::fputs(line_.c_str(), stdout);
      std::fflush(stdout);
    }
    line_.clear();
  }

  std::string users_file_;
  int reader_ = -1;
  bool shows_all_ = false;
  bool shows_warnings_ = false;
  bool shows_version_ = false;
  std::mutex mutex_;
  std::string line_;
  std::set<std::string> transports_;
};

}  // namespace

void listen_to_log() { Log::of_process(); }

std::set<std::string> logged_transports() { return Log::of_process().transports(); }

}  // namespace lockstep::plugins::nccl
