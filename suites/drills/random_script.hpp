// Scripts drawn from a seed.
#pragma once

#include "suites/drills/script.hpp"

namespace lockstep::drill {

struct DrawnScript {
  /// The name of its opening, which further kills may follow.
  std::string_view scenario;
  Script script;
};

/// So many consecutive seeds open with each scenario that the job allows once.
std::int64_t count_scenarios(const JobTraits& traits);

/// A script that a correct job survives, and all of whose faults strike, however its processes are scheduled.
DrawnScript draw_script(std::uint64_t seed, const JobTraits& traits);

}  // namespace lockstep::drill
