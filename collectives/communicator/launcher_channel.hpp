// An MPI's launcher can carry a few words between its ranks, and lets nobody else ask for them. That is how
// ranks on several hosts learn of rank 0's store when the user has set nothing.
#pragma once

#include "collectives/communicator/foreign_launch.hpp"
#include "lib/deadline.hpp"

namespace lockstep::detail {

/// Whether the launcher offers PMI or PMIx to this process, and no MPI in the process has a claim on that.
bool has_launcher_channel(const ForeignLaunch& launch);

/// Collective, and only once. Gives every rank rank 0's word: up to 800 characters, with no space and no '='.
std::string broadcast_through(const ForeignLaunch& launch, const std::string& word, const Deadline& deadline);

}  // namespace lockstep::detail
