// Open MPI compares MPI_UNSIGNED_LONG as signed in MPI_MAX and MPI_MIN.
//   mpicc openmpi_unsigned_long_order.c && mpirun -n 2 ./a.out
// With any argument it calls the same type MPI_UINT64_T, and passes.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int control = argc > 1;

  const unsigned long large = 1UL << 63;
  const unsigned long in = rank == 0 ? 1 : large;
  unsigned long out = 0;
  MPI_Allreduce(&in, &out, 1, control ? MPI_UINT64_T : MPI_UNSIGNED_LONG, MPI_MAX, MPI_COMM_WORLD);

  if (out != large) printf("BUG: the larger of 1 and %lu is %lu\n", large, out);
  MPI_Finalize();
  return out != large;
}
