// A socket between each two ranks of a communicator, all on this host.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace lockstep::doubles {

using Bytes = std::vector<std::byte>;

struct Outgoing {
  int peer;
  std::span<const std::byte> bytes;
};

struct Incoming {
  int peer;
  Bytes bytes;
};

/// Carries the messages between a communicator's ranks.
class Mesh {
 public:
  enum class Outcome { done, stopped, peer_closed, wrong_length };

  Mesh(int rank, int size) : rank_(rank), sockets_(size, -1) {}
  void close();

  /// Returns once all ranks have come under that name, or false once `stop` is set.
  bool connect(const std::string& name, const std::atomic<bool>& stop);
  /// Moves all messages at once. Those between two ranks keep their order, and a rank may be its own peer.
  Outcome exchange(const std::vector<Outgoing>& sends, std::vector<Incoming>& receives,
                   const std::atomic<bool>& stop);
  /// Every rank's `own`, of one length on all. Empty if it did not finish.
  std::vector<Incoming> gather(std::span<const std::byte> own, const std::atomic<bool>& stop);

 private:
  int rank_;
  std::vector<int> sockets_;
};

}  // namespace lockstep::doubles
