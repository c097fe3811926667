#pragma once

#include "collectives/engines/call.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/function_ref.hpp"
#include "lib/kernels/reducer.hpp"

namespace lockstep {

/// Runs a reduction of float32 or float64 as several of a 16-bit type, a piece at a time.
class Compressor {
 public:
  /// Hands any call to `work` with the reducer that it needs: in pieces if it is compressed, else as it is.
  template <class Work>
  void perform(const Call& call, int ranks, const Work& work) {
    if (!reduces(call.collective)) {
      work(call, nullptr);
    } else if (call.reduction.compression == Compression::none) {
      const Reducer reducer(call.type, call.reduction, ranks);
      work(call, &reducer);
    } else {
      perform_in_pieces(call, ranks, work);
    }
  }

 private:
  void perform_in_pieces(const Call& call, int ranks, FunctionRef<void(const Call&, const Reducer*)> work);

  AlignedMemory narrow_in_;
  AlignedMemory narrow_out_;
  AlignedMemory scaled_;
  AlignedMemory floats_;
};

}  // namespace lockstep
