// The CUDA module over the test double: the same calls to the runtime, with kernels that run on the CPU.

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "lib/device/cuda/calls.hpp"
#include "tests/double/double.hpp"
#include "tests/gpu/cpu_grid.hpp"

namespace lockstep::device {
namespace {

void* on_host(const void* pointer) {
  return pointer == nullptr ? nullptr : lockstep_double_host_view(pointer);
}

/// Only once, since no graph of ours holds a kernel.
void run_once(void* data) {
  const std::unique_ptr<Work> work(static_cast<Work*>(data));
  if (const Failure failed = run_on_cpu(*work)) {
    std::fprintf(stderr, "stand-in kernel: %s\n", failed);
    std::abort();
  }
}

/// Launches each kernel as a host function on the double's stream.
class StandIn final : public CudaCalls {
 public:
  Failure launch(const Work& work, void* stream) override {
    auto* const copy = new Work(work);
    copy->result = on_host(work.result);
    for (unsigned i = 0; i < work.piece_count; ++i) {
      copy->pieces[i].out = on_host(work.pieces[i].out);
      copy->pieces[i].in = on_host(work.pieces[i].in);
    }
    return failure(cudaLaunchHostFunc(handle(stream), run_once, copy));
  }
};

}  // namespace
}  // namespace lockstep::device

lockstep::device::Runtime* lockstep_device_runtime(int version) {
  static lockstep::device::StandIn stand_in;
  return version == lockstep::device::runtime_version ? &stand_in : nullptr;
}
