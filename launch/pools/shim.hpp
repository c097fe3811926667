// The programs that a vendor's launcher runs for a VendorPool. A program that runs jobs must have these
// workers.
#pragma once

#include "launch/messages/protocol.hpp"

namespace lockstep::launch {

/// Runs in a rank's place, with the rank as its child.
void shim_worker(const ShimTask& task);
/// Runs in place of rsh, and hands the command for another host to the pool.
void rsh_worker(const RshTask& task);

}  // namespace lockstep::launch
