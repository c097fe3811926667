// What `check` and `qualify` make of the vendors' known bugs.
#pragma once

#include "cli/support/flags.hpp"
#include "suites/conformance/judge/known_bugs.hpp"

namespace lockstep::cli {

struct KnownBugFlags {
  /// --allow and --strict.
  void add(Flags& flags);

  /// All of them, with those that the user allows marked so.
  std::vector<conformance::KnownBug> bugs = conformance::known_bugs();
  bool strict = false;
};

/// Why --strict fails a method that is otherwise accepted.
inline constexpr std::string_view vanished_bug_failure =
    "--strict allows no known bug's entry that no longer shows";

}  // namespace lockstep::cli
