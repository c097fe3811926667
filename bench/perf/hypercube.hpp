// The all_gather of hypercube_perf. In each round a rank swaps all that it has with the rank whose number
// differs in one bit, so the number of ranks must be a power of two.
#pragma once

#include "collectives/communicator/any_collective.hpp"
#include "collectives/training/comm_stream.hpp"

namespace lockstep::bench {

/// `stream` is null for buffers in host memory.
void gather_by_hypercube(Operations<void>& calls, const CallArguments& arguments, int rank, int ranks,
                         const CommStream* stream);

}  // namespace lockstep::bench
