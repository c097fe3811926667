#include "collectives/transports/shm/shm_transport.hpp"

#include <cstring>

#include "lib/aligned_memory.hpp"

namespace lockstep {
namespace {

constexpr std::size_t slots = 2;
/// A ring opens with the count of released messages, clear of the lines that the sender writes.
constexpr std::size_t ring_header = 2 * cache_line;

std::size_t slot_bytes(std::size_t capacity) { return 2 * cache_line + capacity; }
std::size_t ring_bytes(std::size_t capacity) { return ring_header + slots * slot_bytes(capacity); }

std::atomic<std::uint64_t>& released_count(std::byte* ring) {
  return *reinterpret_cast<std::atomic<std::uint64_t>*>(ring);
}

}  // namespace

struct ShmTransport::Slot {
  /// Which message it holds, from 1.
  std::atomic<std::uint64_t> number;
  Envelope envelope;

  std::byte* payload() { return reinterpret_cast<std::byte*>(this) + cache_line; }
};

std::size_t ShmTransport::memory_needed(std::size_t ranks, std::size_t capacity) {
  return ranks * ranks * lane_count * ring_bytes(capacity);
}

ShmTransport::ShmTransport(Host& host, std::byte* memory, std::size_t capacity)
    : host_(host), memory_(memory), capacity_(capacity), ends_(2 * host.size() * lane_count) {
  static_assert(sizeof(Slot) <= cache_line);
}

ShmTransport::End& ShmTransport::end_of(Channel channel, bool sending) {
  const std::size_t peer = host_.index_of(channel.peer);
  const auto lane = static_cast<std::size_t>(channel.lane);
  End& end = ends_[(peer * lane_count + lane) * 2 + (sending ? 1 : 0)];
  if (end.ring == nullptr) {
    const std::size_t own = host_.own_index();
    const std::size_t pair = sending ? own * host_.size() + peer : peer * host_.size() + own;
    std::byte* ring = memory_ + (pair * lane_count + lane) * ring_bytes(capacity_);
    host_.commit(ring, ring_bytes(capacity_));
    end.ring = ring;
  }
  return end;
}

ShmTransport::Slot& ShmTransport::next_slot(const End& end) const {
  return *reinterpret_cast<Slot*>(end.ring + ring_header + end.done % slots * slot_bytes(capacity_));
}

bool ShmTransport::try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) {
  End& end = end_of(channel, true);
  if (end.done - end.released == slots) end.released = released_count(end.ring);
  if (end.done - end.released == slots) return false;
  Slot& slot = next_slot(end);
  std::byte* next = slot.payload();
  for (const iovec& piece : pieces) {
    std::memcpy(next, piece.iov_base, piece.iov_len);
    next += piece.iov_len;
  }
  slot.envelope = envelope;
  slot.number = ++end.done;
  host_.wake(host_.index_of(channel.peer));
  return true;
}

Message ShmTransport::try_receive(Channel channel, std::size_t /*bytes*/) {
  const End& end = end_of(channel, false);
  Slot& slot = next_slot(end);
  if (slot.number != end.done + 1) return {};
  return {&slot.envelope, slot.payload()};
}

void ShmTransport::release(Channel channel) {
  End& end = end_of(channel, false);
  released_count(end.ring) = ++end.done;
  host_.wake(host_.index_of(channel.peer));
}

}  // namespace lockstep
