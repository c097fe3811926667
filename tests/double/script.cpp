#include "tests/double/script.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <sstream>

namespace lockstep::doubles {
namespace {

/// How often each fault has been asked about, by NAME:RANK.
struct FaultCounts {
  std::mutex mutex;
  std::map<std::string, int> asked;
};

}  // namespace

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

int simulated_version() {
  static const int version = std::stoi(variable("LOCKSTEP_DOUBLE_VERSION", "22809"));
  return version;
}

bool is_fault_due(const std::string& name, int rank) {
  static const std::string& faults = *new std::string(variable("LOCKSTEP_DOUBLE_FAULTS"));
  if (faults.empty()) return false;
  auto& counts = never_destroyed<FaultCounts>();
  const std::scoped_lock lock(counts.mutex);
  const std::string here = name + ":" + std::to_string(rank);
  const std::string now = here + ":" + std::to_string(++counts.asked[here]);
  std::istringstream list(faults);
  for (std::string fault; std::getline(list, fault, ',');) {
    if (fault == name || fault == here || fault == now) return true;
  }
  return false;
}

void trace(const std::string& line) {
  static const int file =
      open(variable("LOCKSTEP_DOUBLE_TRACE").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
  if (file >= 0) dprintf(file, "%s\n", line.c_str());
}

void violation(const std::string& rule) {
  trace("violation: " + rule);
  std::fprintf(stderr, "the double saw a violation: %s\n", rule.c_str());
  std::abort();
}

}  // namespace lockstep::doubles
