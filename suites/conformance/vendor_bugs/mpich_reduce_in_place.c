// MPICH reads from the address MPI_IN_PLACE in a reduce of over 2048 bytes whose root is not rank 0.
//   mpicc mpich_reduce_in_place.c && mpirun -n 2 ./a.out
// With any argument it reduces one element fewer, and passes.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int control = argc > 1;

  const int root = 1;
  float data[513] = {1};
  MPI_Reduce(rank == root ? MPI_IN_PLACE : data, rank == root ? data : NULL, control ? 512 : 513, MPI_FLOAT,
             MPI_SUM, root, MPI_COMM_WORLD);

  MPI_Finalize();
  return rank == root && data[0] != 2;
}
