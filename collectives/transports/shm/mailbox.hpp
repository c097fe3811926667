// How a host's first rank hands shared memory to the others. Each rank listens on a local socket, and the
// memory's descriptor is sent there. Opening it through /proc would not work between ranks in separate user
// namespaces, as under rootless Apptainer.
#pragma once

#include <optional>

#include "collectives/transports/peer_table.hpp"
#include "collectives/transports/shm/memory_file.hpp"

namespace lockstep {

/// Nothing in it blocks.
class Mailbox {
 public:
  Mailbox();
  /// For this rank's PeerInfo.
  [[nodiscard]] std::uint32_t number() const { return number_; }

  /// The peer need not be waiting for it, or even be there. False if it must be tried again later.
  static bool try_post(const PeerTable& peers, int peer, const MemoryFile& file);
  /// False once that rank has died or left. Only for a rank that takes no post, since it leaves a trace
  /// there.
  static bool is_open(const PeerInfo& peer);

  std::optional<MemoryFile> try_take(const PeerTable& peers);
  /// Turns readable when try_take() has work.
  [[nodiscard]] pollfd descriptor() const { return {sender_ ? sender_.get() : listener_.get(), POLLIN, 0}; }

 private:
  std::uint32_t number_;
  Descriptor listener_;
  /// A connection on which nothing has come yet.
  Descriptor sender_;
};

}  // namespace lockstep
