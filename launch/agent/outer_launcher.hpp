// One command that mpirun, srun or torchrun has started many times.
//
// A command runs many jobs, and must outlive a rank that crashes, so those processes cannot be its ranks.
// Each stands for a slot instead. Rank 0 goes on as the command, and the first on each other host as its
// agent.
#pragma once

#include <lockstep/options.hpp>

#include "launch/hosts/cluster.hpp"

namespace lockstep::launch {

/// Collective. Rank 0 gets the hosts, and its own address in `options` if they are several. The others get
/// nothing, once rank 0 exits. Call it before starting any thread: it removes the launcher's variables, and
/// takes the CPUs of all of the host's processes.
std::optional<Cluster> cluster_under(const detail::ForeignLaunch& launch, Options& options);

}  // namespace lockstep::launch
