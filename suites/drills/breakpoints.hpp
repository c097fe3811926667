// A worker's side of a drill.
#pragma once

#include <functional>

#include "suites/drills/worker_event.hpp"

namespace lockstep::drill {

using OnWorkerEvent = std::function<void(const WorkerEvent&)>;

/// From now on this process sends its events, and holds where a fault may be due. Once, before any thread.
void set_breakpoints(const Script& script, const JobTraits& traits, const OnWorkerEvent& send);

}  // namespace lockstep::drill
