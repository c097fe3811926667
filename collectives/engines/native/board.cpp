#include "collectives/engines/native/board.hpp"

namespace lockstep {

std::size_t Board::memory_needed(int ranks) { return 2 * static_cast<std::size_t>(ranks) * slot_stride; }

Board::Board(PeerNetwork& network)
    : network_(network),
      rank_(network.roster().rank),
      size_(network.roster().size()),
      memory_(network.host().memory()) {
  // Each rank commits its own slots, which puts them on its NUMA node.
  network.host().commit(slot(rank_, 0), 2 * slot_stride);
}

void Board::arrive() {
  ++round_;
  // A rank in a different call never shows this stamp. The monitor then finds out how it differs.
  stamp_ = network_.monitor().call().chain + round_;
  *reinterpret_cast<Stamp*>(slot(rank_, round_)) = stamp_;
}

void Board::await_all() {
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    const auto& theirs = *reinterpret_cast<const Stamp*>(slot(peer, round_));
    network_.wait({peer}, [&] { return theirs == stamp_; });
  }
  // No sleeper can go on before all have come, and the last to come gets here without sleeping.
  network_.host().wake_all();
}

}  // namespace lockstep
