// Processes that a drill may signal.
#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace lockstep::drill {

/// With its start time, so that a signal never reaches another process that has been given the same id.
struct ProcessId {
  pid_t pid = 0;
  std::int64_t start_time = 0;

  static ProcessId self();
  /// False if it has ended. A real-time signal carries the value.
  bool signal(int number, int value = 0) const;  // NOLINT(modernize-use-nodiscard)
  /// The paths of the files that it holds open for writing.
  [[nodiscard]] std::vector<std::string> written_files() const;

  auto operator<=>(const ProcessId&) const = default;
};

/// The living processes below this one, parents before their children.
std::vector<ProcessId> descendants();

}  // namespace lockstep::drill
