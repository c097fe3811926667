#include "collectives/engines/native/peer_reads.hpp"

#include <sys/uio.h>

#include <cstring>

#include "lib/kernels/simd.hpp"

namespace lockstep {

bool PeerReads::read_root(const Call& call) {
  const std::size_t bytes = call.count * size_of(call.type);
  if (call.root == board_.rank()) {
    kernels().copy(call.out, call.in, bytes, stores_for(bytes));
    return true;
  }
  std::byte* theirs = nullptr;
  std::memcpy(&theirs, board_.of(call.root, sizeof theirs), sizeof theirs);
  // One call moves at most 2 GiB.
  for (std::size_t done = 0; done < bytes;) {
    const iovec to{call.out + done, bytes - done};
    const iovec from{theirs + done, bytes - done};
    const ssize_t moved = process_vm_readv(network_.peers()[call.root].pid, &to, 1, &from, 1, 0);
    if (moved <= 0) return false;
    done += static_cast<std::size_t>(moved);
  }
  return true;
}

bool PeerReads::broadcast(const Call& call) {
  if (was_refused_) return false;
  std::memcpy(board_.own(sizeof call.in), &call.in, sizeof call.in);
  board_.meet();
  *board_.own(1) = read_root(call) ? std::byte{1} : std::byte{0};
  board_.meet();
  // A root that gave up waiting has handed its input back to its caller.
  network_.check_poison();
  for (int peer = 0; peer < board_.size(); ++peer) was_refused_ |= *board_.of(peer, 1) == std::byte{0};
  return !was_refused_;
}

}  // namespace lockstep
