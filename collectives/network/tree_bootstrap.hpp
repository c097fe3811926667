// A meeting in which no rank asks more of the store as the group grows. A rank finds only its children there.
// Arrivals go up, and the list of members comes down, over connections that last for the meeting.
#pragma once

#include "collectives/transports/arrival.hpp"

namespace lockstep {

Roster meet_in_tree(const Meeting& meeting, const Arrival& self);

}  // namespace lockstep
