#pragma once

#include "collectives/engines/methods.hpp"
#include "collectives/launch/process.hpp"

namespace lockstep::launch {

/// How to make a vendor's launcher start that many processes on this host: as root too, on too few cores
/// too, and unbound. The program is still to be appended. Variables that the user has set are left alone.
/// If `is_elastic`, Open MPI's is told to outlive a rank.
Process::Setup vendor_command(const Availability& vendor, int ranks, bool is_elastic = false);

}  // namespace lockstep::launch
