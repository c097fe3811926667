// Plays a relay in the job's store.
#pragma once

#include <atomic>

#include "collectives/elastic/journal.hpp"
#include "collectives/elastic/relay.hpp"

namespace lockstep::elastic {

/// Returns once the worker's event is in the journal, or no longer matters. The relay's time counts from
/// `since`, and is up as soon as `hurry` is set.
void deliver(Relay relay, Journal& journal, Store& store, RunningClock::time_point since,
             const std::atomic<bool>& hurry);

}  // namespace lockstep::elastic
