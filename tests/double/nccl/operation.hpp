// One call that has been added to a group, as messages and a reduction.
#pragma once

#include <nccl.h>

#include <optional>

#include "tests/double/nccl/mesh.hpp"

namespace lockstep::doubles {

/// One collective, send or receive, with its arguments.
struct Operation {
  enum class Kind {
    all_reduce,
    reduce,
    reduce_scatter,
    broadcast,
    all_gather,
    all_to_all,
    gather,
    scatter,
    send,
    receive
  };

  Kind kind;
  const void* in;
  void* out;
  std::size_t count;
  ncclDataType_t type;
  /// Or the peer.
  int root = 0;
  ncclRedOp_t op = ncclSum;
  /// The bits of a factor for each term of a sum.
  std::optional<std::uint64_t> scale;

  [[nodiscard]] bool reduces() const { return kind <= Kind::reduce_scatter; }
  /// A float average is a scaled sum too.
  [[nodiscard]] bool scales() const { return reduces() && (scale || (op == ncclAvg && type >= ncclFloat16)); }
};

/// A rank's number, its communicator's size, and its GPU.
struct RankInfo {
  int rank;
  int size;
  int device;
};

std::size_t size_of(ncclDataType_t type);

/// Under NCCL_ALGO, on hardware that has only rings, trees and PAT.
bool has_algorithm(const Operation& operation);

/// The buffers must be the device's, and overlap only as NCCL allows.
void check_buffers(const std::vector<Operation>& group, RankInfo rank_info);

/// What the group's kernel does. The outputs are written only if it is done.
Mesh::Outcome perform(std::vector<Operation> group, RankInfo rank_info, Mesh& mesh,
                      const std::atomic<bool>& stop);

/// Combines the ranks' terms in rank order with NCCL's arithmetic, rounding at each step.
void combine(const Operation& operation, std::span<const Incoming> terms, std::byte* out);

}  // namespace lockstep::doubles
