// A drill on a user's own job, which is known only by the histories that its recorders write.
#pragma once

#include "suites/drills/round.hpp"

namespace lockstep::drill {

struct CommandDrill {
  /// The launcher and its arguments. Its output passes through.
  std::vector<std::string> command;
  /// Empty for one kill that is drawn from the seed.
  Script script;
  std::uint64_t seed = 1;
  /// The longest that the job may go without finishing a step.
  Seconds timeout{60};
  /// The histories of a run whose trajectory this one must share, or empty.
  std::string reference;
};

/// Refuses what would only show once the job has run.
void check_command_drill(const CommandDrill& drill);

/// Signals only processes below the command, and returns once none is left.
Round drill_command(const CommandDrill& drill);

}  // namespace lockstep::drill
