// For LD_PRELOAD: ends the process if some ranks give a blocking collective MPI_IN_PLACE and others do not.
// The standard forbids that, but a library may let it pass with one algorithm and hang with the next.

#include <cstdio>
#include <cstdlib>

#include "mpi/mpi_api.hpp"

namespace {

using In = const void*;
using Out = void*;
using Type = MPI_Datatype;
using Ints = const int*;

void require_agreement(const char* function, In in, MPI_Comm comm) {
  int in_place = in == MPI_IN_PLACE ? 1 : 0;
  int ranks = 0;
  PMPI_Comm_size(comm, &ranks);
  PMPI_Allreduce(MPI_IN_PLACE, &in_place, 1, MPI_INT, MPI_SUM, comm);
  if (in_place == 0 || in_place == ranks) return;
  std::fprintf(stderr, "%d of %d ranks gave %s MPI_IN_PLACE\n", in_place, ranks, function);
  std::abort();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int MPI_Allreduce(In in, Out out, int count, Type type, MPI_Op op, MPI_Comm comm) {
  require_agreement(__func__, in, comm);
  return PMPI_Allreduce(in, out, count, type, op, comm);
}
int MPI_Reduce_scatter_block(In in, Out out, int count, Type type, MPI_Op op, MPI_Comm comm) {
  require_agreement(__func__, in, comm);
  return PMPI_Reduce_scatter_block(in, out, count, type, op, comm);
}
int MPI_Allgather(In in, int count, Type type, Out out, int out_count, Type out_type, MPI_Comm comm) {
  require_agreement(__func__, in, comm);
  return PMPI_Allgather(in, count, type, out, out_count, out_type, comm);
}
int MPI_Allgatherv(In in, int count, Type type, Out out, Ints counts, Ints offsets, Type out_type,
                   MPI_Comm comm) {
  require_agreement(__func__, in, comm);
  return PMPI_Allgatherv(in, count, type, out, counts, offsets, out_type, comm);
}
int MPI_Alltoall(In in, int count, Type type, Out out, int out_count, Type out_type, MPI_Comm comm) {
  require_agreement(__func__, in, comm);
  return PMPI_Alltoall(in, count, type, out, out_count, out_type, comm);
}
int MPI_Alltoallv(In in, Ints counts, Ints offsets, Type type, Out out, Ints out_counts, Ints out_offsets,
                  Type out_type, MPI_Comm comm) {
  require_agreement(__func__, in, comm);
  return PMPI_Alltoallv(in, counts, offsets, type, out, out_counts, out_offsets, out_type, comm);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
