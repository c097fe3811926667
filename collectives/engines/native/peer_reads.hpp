#pragma once

#include "collectives/engines/call.hpp"
#include "collectives/engines/native/board.hpp"

namespace lockstep {

/// Collectives that only move data, with one copy where the board makes two: each rank has the kernel read
/// its peers' private inputs. That costs a system call and a second round, so it pays only for large blocks.
class PeerReads {
 public:
  static constexpr bool has(Collective c) {
    return c == Collective::broadcast || c == Collective::all_gather || c == Collective::all_to_all;
  }

  PeerReads(PeerNetwork& network, Board& board) : network_(network), board_(board) {}

  /// False on all ranks, with the inputs unchanged, if the call must be made another way.
  bool run(const Call& call);

 private:
  [[nodiscard]] std::uintptr_t word_of(int rank) const;
  /// Meets, and tells whether every rank's word is other than zero.
  bool all_post(std::uintptr_t word);
  bool collect(const Call& call);
  bool read(int peer, std::size_t offset, std::byte* out, std::size_t bytes);

  PeerNetwork& network_;
  Board& board_;
  /// Containers and Yama's ptrace_scope often forbid it.
  bool was_refused_ = false;
};

}  // namespace lockstep
