#include "tests/double/nccl/log.hpp"

#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

/// Like NCCL, it reads the variables once, when it is first needed.
struct Log {
  Log() {
    std::string name = variable("NCCL_DEBUG_FILE");
    if (const std::size_t at = name.find("%p"); at != std::string::npos)
      name.replace(at, 2, std::to_string(getpid()));
    if (std::FILE* opened = level.empty() ? nullptr : std::fopen(name.c_str(), "we")) file = opened;
  }

  void write(const char* kind, const std::string& text) const {
    std::fprintf(file, "double:%d [0] NCCL %s %s\n", getpid(), kind, text.c_str());
    std::fflush(file);
  }

  std::string level = variable("NCCL_DEBUG");
  std::FILE* file = stdout;
  std::mutex mutex;
  std::string warning;
};

}  // namespace

void log_info(const std::string& text) {
  if (immortal<Log>().level == "INFO") immortal<Log>().write("INFO", text);
}

void log_warning(const std::string& text) {
  Log& log = immortal<Log>();
  if (log.level == "INFO" || log.level == "WARN") log.write("WARN", text);
  const std::scoped_lock lock(log.mutex);
  log.warning = text;
}

const char* last_warning() {
  thread_local std::string copy;
  Log& log = immortal<Log>();
  const std::scoped_lock lock(log.mutex);
  return (copy = log.warning).c_str();
}

std::string transport() {
  if (variable("NCCL_P2P_DISABLE") != "1") return "P2P/CUMEM";
  return variable("NCCL_SHM_DISABLE") != "1" ? "SHM/direct/direct" : "NET/Socket/0";
}

}  // namespace lockstep::doubles
