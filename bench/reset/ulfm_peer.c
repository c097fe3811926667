/* A peer for `lockstep bench reset`: the least that a program must do to survive a death through ULFM, with
 * nothing of Lockstep's in it. docs/guides/drills.md says what a peer reads and writes. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Only the mpi-ext.h of Open MPI 5 has these, and the build checks this file against any MPI. */
int MPIX_Comm_revoke(MPI_Comm comm);
int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm* survivors);

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void require(int holds) {
  if (!holds) MPI_Abort(MPI_COMM_WORLD, 1);
}

static const char* setting(const char* name) {
  const char* value = getenv(name);
  require(value != NULL);
  return value;
}

/* The sum of a one from each rank, or 0 if it failed. */
static int count_ranks(MPI_Comm comm) {
  int ranks = 1;
  return MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS ? ranks : 0;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int victim = atoi(setting("LOCKSTEP_RESET_VICTIM"));
  const long last_step = atol(setting("LOCKSTEP_RESET_STEP"));
  const int bytes = atoi(setting("LOCKSTEP_RESET_BYTES"));
  FILE* log = fopen(setting("LOCKSTEP_RESET_LOG"), "a");
  char* state = malloc((size_t)bytes + 1);
  require(log != NULL && state != NULL);
  memset(state, 1, (size_t)bytes);

  int rank = 0;
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm, &rank);
  for (long step = 1; count_ranks(comm) != 0; ++step) {
    if (rank != victim || step != last_step) continue;
    fprintf(log, "{\"killed\": %lld}\n", now());
    fflush(log);
    raise(SIGKILL);
  }

  const long long noticed = now();
  MPI_Comm survivors;
  MPIX_Comm_revoke(comm);
  require(MPIX_Comm_shrink(comm, &survivors) == MPI_SUCCESS);
  const long long formed = now();
  if (bytes > 0) require(MPI_Bcast(state, bytes, MPI_BYTE, 0, survivors) == MPI_SUCCESS);
  const long long synced = now();
  const int ranks = count_ranks(survivors);
  const long long resumed = now();

  /* It may fail, once the first rank is through it and has gone. */
  MPI_Barrier(survivors);
  fprintf(log, "{\"ranks\": %d, \"noticed\": %lld, \"formed\": %lld, \"synced\": %lld, \"resumed\": %lld}\n",
          ranks, noticed, formed, synced, resumed);
  fclose(log);
  free(state);
  /* No MPI_Finalize: after a death, that of Open MPI 5.0.11 sometimes never returns. */
  return 0;
}
