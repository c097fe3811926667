// What Slurm, PBS, LSF or Grid Engine granted the batch job that this process is in.
#pragma once

#include "launch/hosts/cluster.hpp"

namespace lockstep::launch {

/// Its hosts and slots, and how to start a program on them. It has no hosts outside a batch job, where a
/// launcher has spread the work already, and where the job is one slot on this host. Refuses a job whose
/// hosts cannot all be used.
Cluster allocation();

}  // namespace lockstep::launch
