#include "cli/support/known_bug_flags.hpp"

namespace lockstep::cli {

void KnownBugFlags::add(Flags& flags) {
  flags.list("--allow", "BUG", "These known vendor bugs, or with `known` all, do not fail the run",
             [this](const std::string& id) { conformance::allow(bugs, id); });
  std::vector<std::string> names = conformance::ids_of(bugs);
  names.insert(names.begin(), "known");
  flags.legend("BUG", names);
  flags.toggle("--strict", strict, "Also fail if a known bug no longer shows where its entry says");
}

}  // namespace lockstep::cli
