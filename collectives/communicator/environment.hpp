// What a launcher tells a rank through its environment.
#pragma once

#include "collectives/communicator/foreign_launch.hpp"
#include "collectives/engines/engine.hpp"

namespace lockstep::detail {

/// Fills each empty field from its variable.
Options with_environment(Options options);

/// Connects to our launcher's store, or meets the other ranks of someone else's. Without a launcher it is a
/// world of one with no store. Across hosts it fills an empty `options.address` from the route to the store.
/// A worker that joins an elastic job late has a rank past the size.
Membership membership_from_environment(Options& options, bool may_be_late = false);

/// Whether someone else's launcher tells the method's library its world, so that the ranks need no store.
/// Refuses an MPI that cannot understand that launcher.
bool leaves_world_to_library(const Options& options);

/// For a world that formed without a store: refuses it if a launcher started another number of processes.
void refuse_false_solitude(const std::string& method, int size = 1);

}  // namespace lockstep::detail
