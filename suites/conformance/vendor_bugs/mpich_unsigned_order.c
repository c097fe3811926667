// MPICH compares every unsigned type as signed in MPI_MAX and MPI_MIN.
//   mpicc mpich_unsigned_order.c && mpirun -n 2 ./a.out
// With any argument it leaves the top bit clear, and passes.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int control = argc > 1;

  const unsigned large = control ? 2000000000U : 4000000000U;
  const unsigned in = rank == 0 ? 1 : large;
  unsigned out = 0;
  MPI_Allreduce(&in, &out, 1, MPI_UNSIGNED, MPI_MAX, MPI_COMM_WORLD);

  if (out != large) printf("BUG: the larger of 1 and %u is %u\n", large, out);
  MPI_Finalize();
  return out != large;
}
