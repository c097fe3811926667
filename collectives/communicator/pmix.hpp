// A client of PMIx, which Open MPI's mpirun and `srun --mpi=pmix` offer their ranks.
#pragma once

#include "collectives/communicator/foreign_launch.hpp"
#include "lib/deadline.hpp"

namespace lockstep::detail {

/// Collective. Gives every rank rank 0's word, through libpmix or else through Open MPI, which often holds a
/// host's only copy of PMIx. Both are loaded in a child process, so they leave nothing behind in this one.
std::string broadcast_over_pmix(const ForeignLaunch& launch, const std::string& word,
                                const Deadline& deadline);

}  // namespace lockstep::detail
