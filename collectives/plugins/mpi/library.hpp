#pragma once

#include "support.hpp"

namespace lockstep::plugins::mpi {

/// Names the MPI that is loaded, and refuses one whose ABI is not that of the header we were compiled with.
lockstep_status describe(lockstep_library* library, lockstep_error* error);

/// Whether MPI, which must have started, says that it takes device buffers.
bool is_cuda_aware();

bool library_is_at_least(const std::string& name, int major, int minor);

}  // namespace lockstep::plugins::mpi
