// Open MPI's vectorised sums of 8-bit and 16-bit integers saturate, while the scalar tail wraps. Needs AVX.
//   mpicc openmpi_saturating_sum.c && mpirun -n 2 ./a.out
// With any argument it adds values that fit, and passes.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int control = argc > 1;

  enum { count = 91 };
  unsigned char in[count];
  unsigned char out[count];
  for (int i = 0; i < count; ++i) in[i] = control ? 72 : 200;
  MPI_Allreduce(in, out, count, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);

  int wrong = 0;
  for (int i = 0; i < count; ++i) wrong += out[i] != 144;
  if (wrong > 0) printf("BUG: %d of %d sums are wrong; the first is %d, not 144\n", wrong, count, out[0]);
  MPI_Finalize();
  return wrong > 0;
}
