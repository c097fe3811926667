#pragma once

#include <sys/uio.h>

#include <span>

#include "collectives/transports/call_log.hpp"
#include "lib/deadline.hpp"
#include "lib/function_ref.hpp"

namespace lockstep {

/// Collectives and send/receive each keep their own order, so neither blocks the other.
enum class Lane : std::uint8_t { collective, direct };
inline constexpr std::size_t lane_count = 2;

/// One rank's end of the messages to and from a peer.
struct Channel {
  int peer;
  Lane lane = Lane::collective;

  [[nodiscard]] std::size_t index() const {
    return static_cast<std::size_t>(peer) * lane_count + static_cast<std::size_t>(lane);
  }
};

/// Goes before each message, so that the receiver can tell one that it did not expect.
struct Envelope {
  LoggedCall call;
  std::uint64_t bytes = 0;
  /// The elements that the whole call sends this way, where the signature does not say.
  std::uint64_t total = 0;
};

/// Lent until it is released. The payload starts on a cache line.
struct Message {
  const Envelope* envelope = nullptr;
  const std::byte* payload = nullptr;

  explicit operator bool() const { return envelope != nullptr; }
};

using Condition = FunctionRef<bool()>;

/// Moves messages of a bounded size in order between two ranks. It never waits for a peer, but in sleep().
class Transport {
 public:
  virtual ~Transport() = default;

  /// Copies the pieces, as one message. False while the channel is full; it holds at least one.
  virtual bool try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) = 0;
  /// The next message, if it has come. If it has not the length expected, only its envelope is valid.
  virtual Message try_receive(Channel channel, std::size_t bytes) = 0;
  virtual void release(Channel channel) = 0;

  /// A rank that has gone, and that a wait on this channel needs; otherwise -1. What it sent may yet be read.
  virtual int find_lost(Channel channel) = 0;
  /// Returns when `ready` holds or may have come to, and at the latest after `span`. True only if it held.
  virtual bool sleep(Condition ready, Seconds span) = 0;
};

}  // namespace lockstep
