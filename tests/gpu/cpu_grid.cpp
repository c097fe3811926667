#include "tests/gpu/cpu_grid.hpp"

#include "lib/device/grid/dispatch.hpp"

namespace lockstep::device {
namespace {

/// Runs each thread of a kernel's grid in turn.
struct CpuGrid {
  /// Backwards, so that nothing can rely on the order that comes naturally.
  template <class Body>
  [[nodiscard]] Failure start() const {
    if (work.blocks == 0) return "a grid needs a block";
    for (unsigned block = work.blocks; block-- > 0;) {
      for (unsigned index = block_threads; index-- > 0;) Body::run(work, {block, index});
    }
    return nullptr;
  }

  const Work& work;
};

}  // namespace

Failure run_on_cpu(const Work& work) { return Dispatch<CpuGrid>::start(work, {work}); }

}  // namespace lockstep::device
