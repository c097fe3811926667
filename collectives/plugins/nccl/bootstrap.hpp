// What ranks settle in the store before NCCL starts.
#pragma once

#include "api.hpp"
#include "support.hpp"

namespace lockstep::plugins::nccl {

struct Assignment {
  ncclUniqueId id;
  /// Of this rank's GPU.
  int ordinal;
  /// The lowest of any rank's GPU.
  int capability;
};

/// Whether the user has asked that ranks may share a GPU.
bool ranks_share_gpus();

/// Collective. A thread keeps its GPU, whatever its rank in later groups, unless another rank has it there.
Assignment bootstrap(const lockstep_setup& setup, const lockstep_group& group);

/// Throws once an elastic job knows that the group has lost a rank.
void require_whole(lockstep_store* store);

}  // namespace lockstep::plugins::nccl
