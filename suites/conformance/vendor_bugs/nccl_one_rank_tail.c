/* On one rank, NCCL gives each thread block count / blocks elements, rounded down, and nobody the rest.
 * With any argument the count is one that divides evenly. */
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int status, const char* call) {
  if (status == 0) return;
  fprintf(stderr, "%s failed with %d\n", call, status);
  exit(2);
}

int main(int argc, char** argv) {
  (void)argv;
  static float values[4097];
  const size_t count = argc > 1 ? 4096 : 4097;
  for (size_t i = 0; i < count; ++i) values[i] = 1;

  void* in = NULL;
  void* out = NULL;
  ncclComm_t comm = NULL;
  require(cudaMalloc(&in, sizeof values), "cudaMalloc");
  require(cudaMalloc(&out, sizeof values), "cudaMalloc");
  require(cudaMemset(out, 0, sizeof values), "cudaMemset");
  require(cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice), "cudaMemcpy");
  require(ncclCommInitAll(&comm, 1, NULL), "ncclCommInitAll");
  require(ncclAllReduce(in, out, count, ncclFloat32, ncclAvg, comm, NULL), "ncclAllReduce");
  require(cudaMemcpy(values, out, sizeof values, cudaMemcpyDeviceToHost), "cudaMemcpy");
  ncclCommDestroy(comm);

  if (values[count - 1] == 1) return 0;
  printf("BUG: the last element of the average is %g, not 1\n", values[count - 1]);
  return 1;
}
