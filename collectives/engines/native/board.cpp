#include "collectives/engines/native/board.hpp"

#include <tuple>

namespace lockstep {

std::size_t Board::memory_needed(int ranks) {
  return 2 * static_cast<std::size_t>(ranks) * area_stride + ring_bytes;
}

Board::Board(PeerNetwork& network)
    : network_(network),
      rank_(network.peers().rank),
      size_(network.peers().size()),
      memory_(network.host().memory()) {
  // Each rank commits its own areas, which puts them on its NUMA node.
  network.host().commit(area(rank_, 0), 2 * area_stride);
}

std::byte* Board::next_in_ring(std::size_t bytes) {
  std::byte* const ring = area(size_, 0);
  if (ring_used_ == 0) {
    network_.host().commit(ring, ring_bytes);
    // Or else every call of the first lap would take page faults.
    for (std::size_t at = 0; at < ring_bytes; at += 4096)
      std::ignore = std::byte(*static_cast<volatile std::byte*>(ring + at));
  }
  const std::size_t start = ring_used_ + bytes <= ring_bytes ? ring_used_ : 0;
  ring_used_ = start + round_up(bytes, cache_line);
  return ring + start;
}

void Board::arrive() {
  ++round_;
  // A rank in a different call never shows this stamp. The monitor then finds out how it differs.
  stamp_ = network_.monitor().call().chain + round_;
  *reinterpret_cast<Stamp*>(area(rank_, round_)) = stamp_;
}

void Board::await_all() {
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    const auto& theirs = *reinterpret_cast<const Stamp*>(area(peer, round_));
    network_.wait({peer}, [&] { return theirs == stamp_; });
  }
  // No sleeper can go on before all have come, and the last to come gets here without sleeping.
  network_.host().wake_all();
}

}  // namespace lockstep
