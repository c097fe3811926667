#include "session.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "mpi_api.hpp"

namespace lockstep::plugins::mpi {
namespace {

/// The process that must finalise, which a forked child is not. Zero for none.
std::atomic<pid_t> finalizer = 0;

void finalize_at_exit(int status, void* /*unused*/) {
  if (status == 0 && finalizer == getpid() && mpi_is_running()) MPI_Finalize();
}

}  // namespace

bool mpi_is_running() {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

lockstep_status start_mpi(bool threads, lockstep_error* error) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (mpi_is_running()) return LOCKSTEP_OK;
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized != 0) return report(error, LOCKSTEP_INVALID_ARGUMENT, "MPI has been finalised");

  int provided = 0;
  const int code =
      MPI_Init_thread(nullptr, nullptr, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  if (code != MPI_SUCCESS) return report(error, LOCKSTEP_ABORTED, "MPI_Init_thread failed");
  finalizer = getpid();
  // Registered after MPI's own handlers, so it runs before them.
  on_exit(finalize_at_exit, nullptr);
  return LOCKSTEP_OK;
}

void forgo_finalize() { finalizer = 0; }

lockstep_status check(int code, lockstep_error* error) {
  if (code == MPI_SUCCESS) return LOCKSTEP_OK;
  std::array<char, 4096> text{};  // Past the MPI_MAX_ERROR_STRING of every library with this ABI.
  int length = 0;
  int kind = MPI_ERR_OTHER;
  MPI_Error_string(code, text.data(), &length);
  MPI_Error_class(code, &kind);
  return report(error, kind == MPI_ERR_TRUNCATE ? LOCKSTEP_MISMATCH : LOCKSTEP_ABORTED, text.data());
}

}  // namespace lockstep::plugins::mpi
