// A marked copy is a mark, a stretch of values, a mark, and so on to a last mark.
#include "collectives/training/counted_sums.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "collectives/communicator/access.hpp"
#include "lib/fail.hpp"

namespace lockstep {
namespace {

/// A sum of marks over all ranks is exact in float32.
constexpr int largest_mark = 2039;
static_assert(largest_mark * max_ranks < 1 << 24);

/// Marks differ between calls and between ranks. In place of a dead rank's part, a library adds whatever its
/// buffer last held, which is often another rank's part or that of an earlier call.
int mark_of(int call, int rank) { return 1 + (257 * call + rank * rank) % largest_mark; }

std::array<std::byte, 8> element_with(int number, DataType type) {
  std::array<std::byte, 8> bytes{};
  const auto store = [&](auto value) { std::memcpy(bytes.data(), &value, sizeof value); };
  if (type == DataType::float32) store(static_cast<float>(number));
  if (type == DataType::float64) store(static_cast<double>(number));
  if (type == DataType::int32) store(std::int32_t{number});
  if (type == DataType::int64) store(std::int64_t{number});
  return bytes;
}

}  // namespace

CountedSums::CountedSums(Communicator& comm)
    : comm_(&comm), is_on_(comm.size() > 1 && detail::Access::engine(comm).info().is_repaired) {}

bool CountedSums::counts(Buffer values, const Reduction& reduction) const {
  const DataType type = values.type();
  return is_on_ && values.count() > 0 && values.memory() == Memory::host && reduction.op == Op::sum &&
         reduction.compression == Compression::none && !has_scales(reduction) &&
         (type == DataType::float32 || type == DataType::float64 || type == DataType::int32 ||
          type == DataType::int64);
}

// Libraries cut a long message into a part for each rank, and a death may cost only some of the parts.
std::size_t CountedSums::stretch(Buffer values) const {
  return ceil_div(values.count(), 2 * static_cast<std::size_t>(comm_->size()));
}

std::size_t CountedSums::marked_count(Buffer values) const {
  return values.count() + ceil_div(values.count(), stretch(values)) + 1;
}

CountedSums::Copy& CountedSums::next_copy(Buffer values, std::size_t blocks) {
  if (packed_ == copies_.size()) copies_.emplace_back();
  Copy& copy = copies_[packed_++];
  copy.memory.reserve(blocks * marked_count(values) * size_of(values.type()));
  copy.values = values;
  copy.call = last_call_ = (last_call_ + 1) % largest_mark;
  return copy;
}

void CountedSums::write_marked(std::byte* place, Buffer values, int call) const {
  const std::size_t width = size_of(values.type());
  const std::size_t step = stretch(values) * width;
  const auto element = element_with(mark_of(call, comm_->rank()), values.type());
  for (std::size_t done = 0; done < values.bytes(); done += step) {
    const std::size_t bytes = std::min(step, values.bytes() - done);
    std::memcpy(place, element.data(), width);
    std::memcpy(place + width, static_cast<const std::byte*>(values.data()) + done, bytes);
    place += width + bytes;
  }
  std::memcpy(place, element.data(), width);
}

void CountedSums::require_marks(const Copy& copy) const {
  const std::size_t width = size_of(copy.values.type());
  int sum = 0;
  for (int rank = 0; rank < comm_->size(); ++rank) sum += mark_of(copy.call, rank);
  const auto total = element_with(sum, copy.values.type());
  const auto holds = [&](std::size_t index) {
    return std::memcmp(copy.memory.data() + index * width, total.data(), width) == 0;
  };
  const std::size_t last = marked_count(copy.values) - 1;
  bool is_whole = holds(last);
  for (std::size_t index = 0; index < last; index += stretch(copy.values) + 1) is_whole &= holds(index);
  if (is_whole) return;
  const Error error(ErrorCode::peer_lost,
                    fmt::format("{} reported success for a sum that does not hold a part from each of the {} "
                                "ranks; one of them may have died",
                                comm_->method(), comm_->size()));
  detail::Access::poison(*comm_, error);
  throw Error(error);
}

Buffer CountedSums::pack(Buffer values, const Reduction& reduction) {
  if (!counts(values, reduction)) return values;
  const Copy& copy = next_copy(values, 1);
  write_marked(copy.memory.data(), values, copy.call);
  return {copy.memory.data(), marked_count(values), values.type()};
}

void CountedSums::unpack() {
  const auto packed = std::span(copies_).first(std::exchange(packed_, 0));
  for (const Copy& copy : packed) require_marks(copy);
  for (const Copy& copy : packed) {
    const std::size_t width = size_of(copy.values.type());
    const std::size_t step = stretch(copy.values) * width;
    const std::byte* place = copy.memory.data() + width;
    for (std::size_t done = 0; done < copy.values.bytes(); done += step, place += step + width) {
      std::memcpy(static_cast<std::byte*>(copy.values.data()) + done, place,
                  std::min(step, copy.values.bytes() - done));
    }
  }
}

void CountedSums::all_reduce(Buffer values, const Reduction& reduction) {
  comm_->all_reduce(pack(values, reduction), reduction);
  unpack();
}

// MPI has no reduce-scatter that works in place on a rank's own block.
void CountedSums::reduce_scatter(Buffer blocks) {
  const auto ranks = static_cast<std::size_t>(comm_->size());
  const DataType type = blocks.type();
  const auto block = [&](std::size_t rank) {
    return Buffer(static_cast<std::byte*>(blocks.data()) + rank * (blocks.bytes() / ranks),
                  blocks.count() / ranks, type);
  };
  const Buffer own = block(comm_->rank());
  if (!counts(own, {})) {
    received_.reserve(own.bytes());
    comm_->reduce_scatter(blocks, Buffer(received_.data(), own.count(), type));
    std::memcpy(own.data(), received_.data(), own.bytes());
    return;
  }
  const Copy& copy = next_copy(own, ranks);
  const std::size_t count = marked_count(own);
  const std::size_t bytes = count * size_of(type);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    write_marked(copy.memory.data() + rank * bytes, block(rank), copy.call);
  }
  received_.reserve(bytes);
  comm_->reduce_scatter(Buffer(copy.memory.data(), ranks * count, type),
                        Buffer(received_.data(), count, type));
  std::memcpy(copy.memory.data(), received_.data(), bytes);
  unpack();
}

}  // namespace lockstep
