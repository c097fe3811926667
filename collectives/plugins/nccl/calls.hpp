// One of our calls as NCCL's. What NCCL lacks is a group of sends and receives.
#pragma once

#include "api.hpp"
#include "support.hpp"

namespace lockstep::plugins::nccl {

struct RankAndSize {
  int rank;
  int size;
};

/// `capability` is the lowest of the group's GPUs.
const char* objection_to(const lockstep_call& call, RankAndSize place, int capability);

/// The lengths of the buffers that this rank has; zero for one that it has not.
std::size_t input_bytes(const lockstep_call& call, RankAndSize place);
std::size_t output_bytes(const lockstep_call& call, RankAndSize place);

/// Whether NCCL would overwrite input that it has yet to send, so that issue() must be given a copy.
bool needs_copy_of_input(const lockstep_call& call, RankAndSize place);

/// Between ncclGroupStart and ncclGroupEnd. The buffers are on the device, and a barrier's has a word
/// for each rank.
void issue(const lockstep_call& call, RankAndSize place, ncclComm_t comm, CUstream stream);

}  // namespace lockstep::plugins::nccl
