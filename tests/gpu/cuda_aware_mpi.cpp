// For LD_PRELOAD: makes an MPI say that it is CUDA-aware, and take the test double's device memory. As in
// Open MPI, the MPI_I... collectives do not, and fault on it.

#include "mpi/mpi_api.hpp"
#include "tests/double/double.hpp"

namespace {

template <class Value>
Value reachable(Value value) {
  return value;
}
void* reachable(void* buffer) { return lockstep_double_host_view(buffer); }
const void* reachable(const void* buffer) { return lockstep_double_host_view(buffer); }

template <class... Arguments>
int through(int (*function)(Arguments...), Arguments... arguments) {
  return function(reachable(arguments)...);
}

using In = const void*;
using Out = void*;
using Type = MPI_Datatype;
using Ints = const int*;

}  // namespace

extern "C" int MPIX_Query_cuda_support() { return 1; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int MPI_Allreduce(In in, Out out, int count, Type type, MPI_Op op, MPI_Comm comm) {
  return through(PMPI_Allreduce, in, out, count, type, op, comm);
}
int MPI_Reduce(In in, Out out, int count, Type type, MPI_Op op, int root, MPI_Comm comm) {
  return through(PMPI_Reduce, in, out, count, type, op, root, comm);
}
int MPI_Bcast(Out data, int count, Type type, int root, MPI_Comm comm) {
  return through(PMPI_Bcast, data, count, type, root, comm);
}
int MPI_Allgatherv(In in, int count, Type type, Out out, Ints counts, Ints offsets, Type out_type,
                   MPI_Comm comm) {
  return through(PMPI_Allgatherv, in, count, type, out, counts, offsets, out_type, comm);
}
int MPI_Sendrecv(In in, int count, Type type, int to, int tag, Out out, int out_count, Type out_type,
                 int from, int out_tag, MPI_Comm comm, MPI_Status* status) {
  return through(PMPI_Sendrecv, in, count, type, to, tag, out, out_count, out_type, from, out_tag, comm,
                 status);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
