#pragma once

#include "collectives/engines/call.hpp"
#include "collectives/engines/native/board.hpp"

namespace lockstep {

/// A broadcast with one copy where the board makes two: each rank has the kernel read the root's private
/// input. That costs a system call and a second round, so it pays only for large messages.
class PeerReads {
 public:
  PeerReads(PeerNetwork& network, Board& board) : network_(network), board_(board) {}

  /// False on all ranks if the call must be made another way.
  bool broadcast(const Call& call);

 private:
  bool read_root(const Call& call);

  PeerNetwork& network_;
  Board& board_;
  /// Containers and Yama's ptrace_scope often forbid it.
  bool was_refused_ = false;
};

}  // namespace lockstep
