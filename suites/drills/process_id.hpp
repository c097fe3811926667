// Processes that a drill may signal.
#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace lockstep::drill {

/// With its time of birth, so that a signal never reaches a stranger who has been given the same id.
struct Target {
  pid_t pid = 0;
  std::int64_t born = 0;

  static Target self();
  /// False if it has ended. A real-time signal carries the value.
  bool signal(int number, int value = 0) const;  // NOLINT(modernize-use-nodiscard)
  /// The paths of the files that it holds open for writing.
  [[nodiscard]] std::vector<std::string> written_files() const;

  auto operator<=>(const Target&) const = default;
};

/// The living processes below this one, parents before their children.
std::vector<Target> descendants();

}  // namespace lockstep::drill
