// User-level failure mitigation: how Open MPI 5 goes on after a death.
#pragma once

#include <mutex>
#include <thread>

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

/// Keeps MPI's messages moving while this rank is outside MPI. Revoking does not end a transfer that has
/// begun, so a peer can be stuck in one until this rank does its part. Needs MPI_THREAD_MULTIPLE.
class ProgressThread {
 public:
  /// Once. It goes on until this is destroyed.
  void start();
  /// It rests while the lock is held.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock(mutex_); }

 private:
  std::mutex mutex_;
  std::jthread thread_;
};

}  // namespace lockstep::plugins::mpi
