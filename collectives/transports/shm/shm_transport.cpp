#include "collectives/transports/shm/shm_transport.hpp"

#include <cstring>

#include "lib/aligned_memory.hpp"

namespace lockstep {
namespace {

constexpr std::size_t cells = 2;
/// A ring opens with the count of released messages, clear of the lines that the sender writes.
constexpr std::size_t ring_header = 2 * cache_line;

constexpr std::size_t small_cells = 64;
constexpr std::size_t small_cell_bytes = 1024;

std::size_t cell_bytes(std::size_t capacity) { return 2 * cache_line + capacity; }
std::size_t ring_bytes(std::size_t capacity, Lane lane) {
  return ring_header + cells * cell_bytes(capacity) +
         (lane == Lane::direct ? small_cells * small_cell_bytes : 0);
}
std::size_t pair_bytes(std::size_t capacity) {
  return ring_bytes(capacity, Lane::collective) + ring_bytes(capacity, Lane::direct);
}

/// Whether the payload lies in a large cell, apart from its envelope in a small one.
bool lies_apart(Lane lane, const Envelope& envelope) {
  return lane == Lane::direct && envelope.bytes > small_cell_bytes - cache_line;
}

std::atomic<std::uint64_t>& released_count(std::byte* ring) {
  return *reinterpret_cast<std::atomic<std::uint64_t>*>(ring);
}

}  // namespace

struct ShmTransport::Cell {
  /// Which message it holds, from 1.
  std::atomic<std::uint64_t> number;
  Envelope envelope;

  std::byte* payload() { return reinterpret_cast<std::byte*>(this) + cache_line; }
};

std::size_t ShmTransport::memory_needed(std::size_t ranks, std::size_t capacity) {
  return ranks * ranks * pair_bytes(capacity);
}

ShmTransport::ShmTransport(HostMemory& host, std::byte* memory, std::size_t capacity)
    : host_(host), memory_(memory), capacity_(capacity), ends_(2 * host.size() * lane_count) {
  static_assert(sizeof(Cell) <= cache_line);
}

ShmTransport::End& ShmTransport::end_of(Channel channel, bool sending) {
  const std::size_t peer = host_.index_of(channel.peer);
  const auto lane = static_cast<std::size_t>(channel.lane);
  End& end = ends_[(peer * lane_count + lane) * 2 + (sending ? 1 : 0)];
  if (end.ring == nullptr) {
    const std::size_t own = host_.own_index();
    const std::size_t pair = sending ? own * host_.size() + peer : peer * host_.size() + own;
    std::byte* ring = memory_ + pair * pair_bytes(capacity_) + lane * ring_bytes(capacity_, Lane::collective);
    host_.commit(ring, ring_bytes(capacity_, channel.lane));
    end.ring = ring;
  }
  return end;
}

ShmTransport::Cell& ShmTransport::large_cell(const End& end, std::uint64_t count) const {
  return *reinterpret_cast<Cell*>(end.ring + ring_header + count % cells * cell_bytes(capacity_));
}

ShmTransport::Cell& ShmTransport::next_cell(const End& end, Lane lane) const {
  if (lane == Lane::collective) return large_cell(end, end.done);
  std::byte* const first = end.ring + ring_bytes(capacity_, Lane::collective);
  return *reinterpret_cast<Cell*>(first + end.done % small_cells * small_cell_bytes);
}

bool ShmTransport::try_send(Channel channel, const Envelope& envelope, std::span<const iovec> pieces) {
  End& end = end_of(channel, true);
  const bool is_apart = lies_apart(channel.lane, envelope);
  const auto is_full = [&] {
    return end.done - end.released == (channel.lane == Lane::direct ? small_cells : cells) ||
           (is_apart && end.last_in_cell[end.large_done % cells] > end.released);
  };
  if (is_full()) end.released = released_count(end.ring);
  if (is_full()) return false;
  Cell& cell = next_cell(end, channel.lane);
  std::byte* next = (is_apart ? large_cell(end, end.large_done) : cell).payload();
  if (is_apart) end.last_in_cell[end.large_done++ % cells] = end.done + 1;
  for (const iovec& piece : pieces) {
    std::memcpy(next, piece.iov_base, piece.iov_len);
    next += piece.iov_len;
  }
  cell.envelope = envelope;
  cell.number = ++end.done;
  host_.wake(host_.index_of(channel.peer));
  return true;
}

Message ShmTransport::try_receive(Channel channel, std::size_t /*bytes*/) {
  const End& end = end_of(channel, false);
  Cell& cell = next_cell(end, channel.lane);
  if (cell.number != end.done + 1) return {};
  const bool is_apart = lies_apart(channel.lane, cell.envelope);
  return {&cell.envelope, (is_apart ? large_cell(end, end.large_done) : cell).payload()};
}

void ShmTransport::release(Channel channel) {
  End& end = end_of(channel, false);
  if (lies_apart(channel.lane, next_cell(end, channel.lane).envelope)) ++end.large_done;
  released_count(end.ring) = ++end.done;
  host_.wake(host_.index_of(channel.peer));
}

}  // namespace lockstep
