// What runs when the method leaves it open. Only facts that all ranks share go in.
#pragma once

#include "collectives/engines/call.hpp"
#include "collectives/plans/algorithms.hpp"

namespace lockstep {

/// From each rank's host.
std::string_view choose_method(std::span<const int> hosts);

/// For plain "tcp".
const Algorithm& choose_tcp_algorithm(const Call& call, int ranks);

}  // namespace lockstep
