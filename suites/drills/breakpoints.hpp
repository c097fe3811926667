// A worker's side of a drill.
#pragma once

#include "lib/results/record.hpp"
#include "suites/drills/script.hpp"

namespace lockstep::drill {

/// What a worker needs for follow_script().
Record brief_for(const Script& script, const Arena& arena);

/// From now on this process reports its cues to the launcher, and holds at them. Once, before any thread.
void follow_script(const Record& brief);

}  // namespace lockstep::drill
