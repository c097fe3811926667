#include "collectives/engines/native/peer_reads.hpp"

#include <sys/uio.h>

#include <cstring>

#include "lib/kernels/simd.hpp"

namespace lockstep {

std::uintptr_t PeerReads::word_of(int rank) const {
  std::uintptr_t word = 0;
  std::memcpy(&word, board_.of(rank, sizeof word), sizeof word);
  return word;
}

bool PeerReads::all_post(std::uintptr_t word) {
  std::memcpy(board_.own(sizeof word), &word, sizeof word);
  board_.meet();
  for (int peer = 0; peer < board_.size(); ++peer) {
    if (word_of(peer) == 0) return false;
  }
  return true;
}

bool PeerReads::read(int peer, std::size_t offset, std::byte* out, std::size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in another process.
  std::byte* const theirs = reinterpret_cast<std::byte*>(word_of(peer)) + offset;
  if (peer == board_.rank()) {
    if (theirs != out) kernels().copy(out, theirs, bytes, stores_for(bytes));
    return true;
  }
  // One call moves at most 2 GiB.
  for (std::size_t done = 0; done < bytes;) {
    const iovec to{out + done, bytes - done};
    const iovec from{theirs + done, bytes - done};
    const ssize_t moved = process_vm_readv(network_.roster()[peer].pid, &to, 1, &from, 1, 0);
    if (moved <= 0) return false;
    done += static_cast<std::size_t>(moved);
  }
  return true;
}

bool PeerReads::collect(const Call& call) {
  const std::size_t block = call.count * size_of(call.type);
  if (call.collective == Collective::broadcast) return read(call.root, 0, call.out, block);
  const std::size_t offset =
      call.collective == Collective::all_to_all ? static_cast<std::size_t>(board_.rank()) * block : 0;
  for (int step = 0; step < board_.size(); ++step) {
    // Each starts at another peer, so that they do not queue for one's page tables.
    const int peer = (board_.rank() + step) % board_.size();
    if (!read(peer, offset, call.out + static_cast<std::size_t>(peer) * block, block)) return false;
  }
  return true;
}

bool PeerReads::run(const Call& call) {
  if (was_refused_ || call.count == 0) return false;
  const bool overwrites_input = call.collective == Collective::all_to_all && call.in == call.out;
  const std::byte* const input = call.in != nullptr ? call.in : call.out;
  if (!all_post(overwrites_input ? 0 : reinterpret_cast<std::uintptr_t>(input))) return false;
  was_refused_ = !all_post(collect(call) ? 1 : 0);
  // A rank that gave up waiting has handed its input back to its caller.
  network_.check_poison();
  return !was_refused_;
}

}  // namespace lockstep
