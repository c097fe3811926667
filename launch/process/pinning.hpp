#pragma once

#include <vector>

namespace lockstep::launch {

/// Each rank's CPUs, from those that we may use: a core each, or failing that a hardware thread each.
/// Empty if there are too few of both.
std::vector<std::vector<int>> share_out_cpus(int ranks);

}  // namespace lockstep::launch
