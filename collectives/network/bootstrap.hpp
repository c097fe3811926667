// Start-up: every rank tells rank 0 how to reach it, and gets the list of them all.
#pragma once

#include "collectives/network/join_request.hpp"

namespace lockstep {

/// Collective. The caller fills in its endpoints and its memory file.
PeerTable bootstrap(const BootstrapSettings& settings, PeerInfo self);

}  // namespace lockstep
