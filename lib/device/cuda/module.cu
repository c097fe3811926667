// The CUDA module. This file is all of it that only nvcc compiles and only a GPU runs.

#include "lib/device/cuda/calls.hpp"
#include "lib/device/grid/dispatch.hpp"

namespace lockstep::device {
namespace {

static_assert(sizeof(Work) <= 4096);

/// Without __grid_constant__, each thread would copy the whole argument to index its pieces.
template <class Body>
__global__ void __launch_bounds__(block_threads) run_threads(const __grid_constant__ Work work) {
  Body::run(work, {blockIdx.x, threadIdx.x});
}

struct CudaGrid {
  template <class Body>
  Failure start() const {
    run_threads<Body><<<work.blocks, block_threads, 0, stream>>>(work);
    return CudaCalls::failure(cudaGetLastError());
  }

  const Work& work;
  cudaStream_t stream;
};

class Cuda final : public CudaCalls {
 public:
  Failure launch(const Work& work, void* stream) override {
    return Dispatch<CudaGrid>::start(work, {work, handle(stream)});
  }
};

}  // namespace
}  // namespace lockstep::device

lockstep::device::Runtime* lockstep_device_runtime(int version) {
  static lockstep::device::Cuda cuda;
  return version == lockstep::device::runtime_version ? &cuda : nullptr;
}
