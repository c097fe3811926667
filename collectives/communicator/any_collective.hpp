// Calls a collective that is chosen at run time through the public interface, as a benchmark does.
#pragma once

#include <lockstep/communicator.hpp>

#include "lib/collective_table.hpp"

namespace lockstep {

/// Everything that any collective takes. Each uses some of it.
struct CallArguments {
  Buffer in;
  Buffer out;
  Reduction reduction;
  int root = 0;
  /// The lengths of the blocks, in both buffers.
  std::span<const std::size_t> counts;
  int to = 0;
  int from = 0;
};

template <class Result>
Result call_collective(Operations<Result>& comm, Collective collective, const CallArguments& a);

}  // namespace lockstep
