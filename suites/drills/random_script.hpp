// Scripts drawn from a seed.
#pragma once

#include "suites/drills/script.hpp"

namespace lockstep::drill {

struct Draw {
  /// The name of its opening, which further kills may follow.
  std::string_view scenario;
  Script script;
};

/// So many consecutive seeds open with each scenario that the arena allows once.
std::int64_t count_scenarios(const Arena& arena);

/// A script that a correct job survives, and all of whose faults strike, however its processes are scheduled.
Draw draw_script(std::uint64_t seed, const Arena& arena);

}  // namespace lockstep::drill
