#include "tests/double/nccl/log.hpp"

#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "tests/double/cuda/devices.hpp"
#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

/// Where the log goes and how much it says. Like NCCL, it reads the variables once, when it is first needed.
struct Log {
  Log() {
    std::string name = variable("NCCL_DEBUG_FILE");
    if (const std::size_t at = name.find("%p"); at != std::string::npos)
      name.replace(at, 2, std::to_string(getpid()));
    // NCCL leaves the file as it is unless there is something to write.
    if (std::FILE* opened = has_warnings ? std::fopen(name.c_str(), "we") : nullptr) file = opened;
  }

  /// `lead` stands before the host, the process, the thread and the device, and `message` after them.
  void write(const char* lead, const std::string& message) const {
    std::fprintf(file, "%sdouble:%d:%d [%d] %s\n", lead, getpid(), static_cast<int>(syscall(SYS_gettid)),
                 std::max(current_device(), 0), message.c_str());
    std::fflush(file);
  }

  bool has_info = strcasecmp(variable("NCCL_DEBUG").c_str(), "INFO") == 0;
  bool has_warnings = has_info || strcasecmp(variable("NCCL_DEBUG").c_str(), "WARN") == 0;
  std::FILE* file = stdout;
  std::mutex mutex;
  std::string warning;
};

void log_info(const std::string& text) {
  if (const Log& log = never_destroyed<Log>(); log.has_info) log.write("", "NCCL INFO " + text);
}

/// The double does not know a peer's GPU, and gives its rank for it.
std::string connection(int from, int to) {
  const auto end = [](int rank) { return std::to_string(rank) + "[" + std::to_string(rank) + "]"; };
  return " : " + end(from) + " -> " + end(to);
}

}  // namespace

void log_start(const void* comm, RankInfo info) {
  char start[120];
  std::snprintf(start, sizeof start, "comm %p rank %d nranks %d cudaDev %d - Init START", comm, info.rank,
                info.size, info.device);
  log_info("Using network Socket");
  log_info(start);
  log_info("NVLS multicast support is not available on dev " + std::to_string(info.device));
}

void log_connections(RankInfo info) {
  const std::string to_next = connection(info.rank, (info.rank + 1) % info.size);
  if (uses_sockets()) {
    const std::string from_previous = connection((info.rank + info.size - 1) % info.size, info.rank);
    log_info("Channel 00/0" + from_previous + " [receive] via NET/Socket/0");
    log_info("Channel 00/0" + to_next + " [send] via NET/Socket/0");
  } else if (variable("NCCL_P2P_DISABLE") == "1") {
    log_info("Channel 00" + to_next + " via SHM/direct/direct");
  } else {
    log_info("Channel 00/0" + to_next + " via P2P/CUMEM");
  }
}

void log_choice(const Operation& call) {
  if (simulated_version() < 21900 || simulated_version() >= 22400 ||
      call.kind >= Operation::Kind::all_to_all ||
      variable("NCCL_DEBUG_SUBSYS").find("TUNING") == std::string::npos)
    return;
  const std::string algorithm = has_algorithm(call) ? variable("NCCL_ALGO") : "Ring";
  const std::string protocol = variable("NCCL_PROTO");
  log_info(std::to_string(call.count * size_of(call.type)) + " Bytes -> Algo " +
           (algorithm == "Tree"  ? "0"
            : algorithm == "PAT" ? "6"
                                 : "1") +
           " proto " +
           (protocol == "LL"      ? "0"
            : protocol == "LL128" ? "1"
                                  : "2") +
           " time 7.300000");
}

bool uses_sockets() { return variable("NCCL_P2P_DISABLE") == "1" && variable("NCCL_SHM_DISABLE") == "1"; }

void log_warning(const std::string& text) {
  Log& log = never_destroyed<Log>();
  if (log.has_warnings) log.write("\n[2026-01-02 03:04:05] ", "init.cc:1 NCCL WARN " + text);
  const std::scoped_lock lock(log.mutex);
  log.warning = text;
}

const char* last_warning() {
  thread_local std::string copy;
  Log& log = never_destroyed<Log>();
  const std::scoped_lock lock(log.mutex);
  return (copy = log.warning).c_str();
}

}  // namespace lockstep::doubles
