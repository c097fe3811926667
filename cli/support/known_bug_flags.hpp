// What `check` and `qualify` make of the vendors' known bugs.
#pragma once

#include "cli/support/flags.hpp"
#include "suites/conformance/judge/known_bugs.hpp"

namespace lockstep::cli {

/// The flags that allow known bugs, and their values.
struct KnownBugFlags {
  /// --allow and --strict.
  void add(Flags& flags);

  /// All of them, with those that the user allows marked so.
  std::vector<conformance::KnownBug> bugs = conformance::known_bugs();
  bool strict = false;
};

}  // namespace lockstep::cli
