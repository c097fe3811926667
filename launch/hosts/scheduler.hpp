// The one place that reads what Slurm, PBS, LSF or Grid Engine granted the batch job that this process is in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launch/hosts/cluster.hpp"

namespace lockstep::launch {

/// Its hosts and slots, and how to start a program on them. It has no hosts outside a batch job, where a
/// launcher has spread the work already, and where the job is one slot on this host. Refuses a job whose
/// hosts cannot all be used.
Cluster allocation();

/// How many GPUs of this host it was given, or 0 if the scheduler does not say.
int gpus_granted_by_scheduler();

/// Starts one step on one node, with all that the allocation has there, beside any other steps.
inline constexpr const char* srun_launcher =
    "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --nodelist={host} --whole --overlap --cpu-bind=none "
    "--mpi=none --export=ALL --job-name=lockstep";

/// That, with the node's component if the job is heterogeneous.
std::string srun_launcher_for(const std::string& node);

/// Slurm's "2(x3),1" gives 2, 2, 2, 1.
std::vector<int> expand_task_counts(std::string_view counts);

}  // namespace lockstep::launch
