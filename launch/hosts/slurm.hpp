#pragma once

#include "launch/hosts/cluster.hpp"

namespace lockstep::launch {

/// Starts one step on one node, with all that the allocation has there, beside any other steps.
inline constexpr const char* srun_launcher =
    "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --nodelist={host} --whole --overlap --cpu-bind=none "
    "--mpi=none --export=ALL --job-name=lockstep";

/// That, with the node's component if the job is heterogeneous.
std::string srun_launcher_for(const std::string& node);

/// The nodes of all components of this process's Slurm job, with their tasks as slots. None outside one.
std::vector<HostSlots> slurm_nodes();

/// "2(x3),1" gives 2, 2, 2, 1.
std::vector<int> expand_task_counts(std::string_view counts);

}  // namespace lockstep::launch
