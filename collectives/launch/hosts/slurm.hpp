#pragma once

#include <optional>

#include "collectives/launch/cluster.hpp"

namespace lockstep::launch {

/// Starts one step on one node, with all that the allocation has there, beside any other steps.
inline constexpr const char* srun_launcher =
    "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --nodelist={host} --whole --overlap --cpu-bind=none "
    "--mpi=none --export=ALL --job-name=lockstep";

/// The nodes of the Slurm allocation that this process may start steps in, with their tasks as slots. Nothing
/// outside one, in a task of a parallel step, and where this host is the only node.
std::optional<Cluster> slurm_allocation();

/// "2(x3),1" gives 2, 2, 2, 1.
std::vector<int> expand_task_counts(std::string_view counts);

}  // namespace lockstep::launch
