// A start-up in which no rank asks more of the store as the group grows. A rank finds only its children
// there. Requests go up, and the list of members comes down, over connections that last for the start-up.
#pragma once

#include "collectives/network/join_request.hpp"

namespace lockstep {

PeerTable bootstrap_in_tree(const BootstrapSettings& settings, const JoinRequest& self);

}  // namespace lockstep
