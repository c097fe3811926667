#pragma once

#include "collectives/transports/shm/host_memory.hpp"

namespace lockstep {

/// Each channel has two cells in shared memory, so that one fills while the other is read in place.
/// For send and receive it also has many small ones, so that a stream of small messages seldom waits.
/// A channel gets its memory when it is first used.
class ShmTransport final : public Transport {
 public:
  static std::size_t memory_needed(std::size_t ranks, std::size_t capacity);

  ShmTransport(HostMemory& host, std::byte* memory, std::size_t capacity);

  bool try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) override;
  Message try_receive(Channel channel, std::size_t bytes) override;
  void release(Channel channel) override;
  int find_lost(Channel channel) override { return host_.find_lost(channel); }
  bool sleep(Condition ready, Seconds span) override { return host_.sleep(ready, span); }

 private:
  struct Cell;
  /// This rank's view of one direction.
  struct End {
    std::byte* ring = nullptr;
    /// Messages that this end has sent, or released.
    std::uint64_t done = 0;
    /// The sender's last sight of the receiver's count.
    std::uint64_t released = 0;
    /// For send and receive: the large payloads so far, and the message that last had each large cell.
    std::uint64_t large_done = 0;
    std::array<std::uint64_t, 2> last_in_cell{};
  };

  End& end_of(Channel channel, bool sending);
  [[nodiscard]] Cell& large_cell(const End& end, std::uint64_t count) const;
  /// Where the next message's envelope goes, and its payload unless that is too large.
  [[nodiscard]] Cell& next_cell(const End& end, Lane lane) const;

  HostMemory& host_;
  std::byte* memory_;
  std::size_t capacity_;
  std::vector<End> ends_;
};

}  // namespace lockstep
