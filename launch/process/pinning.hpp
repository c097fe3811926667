#pragma once

#include <vector>

#include "collectives/engines/methods.hpp"

namespace lockstep::launch {

/// Each rank's CPUs, from those that we may use: a core each, or failing that a hardware thread each.
/// Empty if there are too few of both.
std::vector<std::vector<int>> share_out_cpus(int ranks);

/// Whether a rank is fastest on a core of its own. Our engines and the MPIs move data on the caller's thread.
/// Gloo and NCCL have threads for that, as a user's plug-in may, and a pinned rank would leave those no core.
bool gains_from_pinning(const Method& method);

}  // namespace lockstep::launch
