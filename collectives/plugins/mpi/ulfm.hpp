// User-level failure mitigation: how Open MPI 5 goes on after a death.
#pragma once

#include "mpi_api.hpp"

namespace lockstep::plugins::mpi {

struct Ulfm {
  int (*revoke)(MPI_Comm);
  int (*shrink)(MPI_Comm, MPI_Comm*);
};

/// Null unless the loaded library has it.
const Ulfm* ulfm();
/// Whether the launcher also turned it on, as `mpirun --with-ft ulfm` does.
bool ulfm_is_on();

}  // namespace lockstep::plugins::mpi
