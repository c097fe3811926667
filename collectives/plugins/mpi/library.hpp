#pragma once

#include "support.hpp"

namespace lockstep::plugins::mpi {

/// Names the MPI that is loaded, and refuses one whose ABI is not that of the header we were compiled with.
lockstep_status describe(lockstep_library* library, lockstep_error* error);

}  // namespace lockstep::plugins::mpi
