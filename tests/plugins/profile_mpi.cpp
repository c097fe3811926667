// A profiling tool, for LD_PRELOAD: it prints the MPI calls that it sees. With HANG_IN_INIT or
// HANG_IN_FINALIZE it is a faulty library too.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "mpi/mpi_api.hpp"

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  std::printf("saw MPI_Init_thread %s\n", required == MPI_THREAD_SINGLE ? "single" : "multiple");
  while (std::getenv("HANG_IN_INIT") != nullptr) pause();
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  std::printf("saw MPI_Allreduce %d\n", count);
  return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Iallreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  std::printf("saw MPI_Iallreduce %d\n", count);
  return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

int MPI_Finalize() {
  std::printf("saw MPI_Finalize\n");
  std::fflush(stdout);
  while (std::getenv("HANG_IN_FINALIZE") != nullptr) pause();
  return PMPI_Finalize();
}
