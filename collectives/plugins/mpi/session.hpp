// MPI starts and ends once in a process, and the process may not be ours to decide for.
#pragma once

#include "support.hpp"

namespace lockstep::plugins::mpi {

/// Initialises MPI unless someone has. Only in that case is it finalised, when the process exits with status
/// 0. The timeout is for a CallWatcher of each.
lockstep_status start_mpi(bool threads, double timeout, const lockstep_group& group, lockstep_error* error);
/// Initialised, and not yet finalised.
bool mpi_is_running();
/// False only if Hydra says that this host has every rank. MPI must be running.
bool spans_hosts();
/// MPI_Finalize waits for every rank, and after a failure some may never come. A process that exits without
/// it makes the launcher end the job.
void skip_finalize();

/// Turns MPI's error code into ours.
lockstep_status check(int code, lockstep_error* error);

}  // namespace lockstep::plugins::mpi
