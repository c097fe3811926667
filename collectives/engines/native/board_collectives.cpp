#include "collectives/engines/native/board_collectives.hpp"

#include <cstring>

#include "lib/milestone.hpp"

namespace lockstep {
namespace {

/// Calls `work(offset, length)` for each tile of `bytes`, and once even if there are none.
template <class Work>
void for_each_tile(std::size_t bytes, std::size_t tile, const Work& work) {
  std::size_t offset = 0;
  do {
    work(offset, std::min(tile, bytes - offset));
    offset += tile;
  } while (offset < bytes);
}

void copy(std::byte* out, const std::byte* in, std::size_t bytes, Stores stores = Stores::cached) {
  if (stores == Stores::streaming) {
    kernels().copy(out, in, bytes, stores);
  } else if (bytes != 0 && out != in) {
    std::memcpy(out, in, bytes);
  }
}

}  // namespace

BoardCollectives::BoardCollectives(Board& board)
    : board_(board),
      rank_(static_cast<std::size_t>(board.rank())),
      size_(static_cast<std::size_t>(board.size())),
      operands_(size_, {nullptr, Stage::input}) {}

void BoardCollectives::run(const Call& call, const Reducer* reducer, bool by_slices) {
  switch (call.collective) {
    case Collective::barrier:
      return board_.meet();
    case Collective::all_reduce:
      return by_slices ? all_reduce_by_slices(call, *reducer) : all_reduce_whole(call, *reducer);
    case Collective::broadcast:
      return broadcast(call);
    case Collective::all_gather:
      return all_gather(call);
    default:
      return exchange_blocks(call, reducer);
  }
}

void BoardCollectives::reduce(const Reducer& reducer, std::byte* out, const std::byte* own,
                              std::size_t written, std::size_t offset, std::size_t count, Stores stores) {
  for (std::size_t peer = 0; peer < size_; ++peer) {
    operands_[peer].data = board_.of(static_cast<int>(peer), written) + offset;
  }
  operands_[rank_].data = own;
  reducer.combine(out, Stage::result, operands_, count, stores);
}

void BoardCollectives::all_reduce_whole(const Call& call, const Reducer& reducer) {
  const std::size_t element = size_of(call.type);
  const Stores stores = stores_for(call.count * element);
  for_each_tile(call.count * element, Board::slot_bytes, [&](std::size_t offset, std::size_t bytes) {
    copy(board_.own(bytes), call.in + offset, bytes);
    board_.meet();
    pass_milestone(Milestone::in_collective);
    reduce(reducer, call.out + offset, call.in + offset, bytes, 0, bytes / element, stores);
  });
}

void BoardCollectives::all_reduce_by_slices(const Call& call, const Reducer& reducer) {
  constexpr std::size_t slot = Board::slot_bytes;
  const std::size_t element = size_of(call.type);
  const Stores stores = stores_for(call.count * element);
  for_each_tile(call.count * element, slot, [&](std::size_t offset, std::size_t bytes) {
    const std::size_t slice = round_up(ceil_div(bytes, size_), cache_line);
    const auto start_of = [&](std::size_t rank) { return std::min(bytes, rank * slice); };
    const std::byte* in = call.in + offset;
    const std::size_t begin = start_of(rank_);
    const std::size_t end = start_of(rank_ + 1);
    copy(board_.own(slot), in, begin);
    copy(board_.own(slot) + end, in + end, bytes - end);
    board_.meet();
    pass_milestone(Milestone::in_collective);
    reduce(reducer, board_.own(slot), in + begin, slot, begin, (end - begin) / element, Stores::cached);
    board_.meet();
    for (std::size_t peer = 0; peer < size_; ++peer) {
      copy(call.out + offset + start_of(peer), board_.of(static_cast<int>(peer), slot),
           start_of(peer + 1) - start_of(peer), stores);
    }
  });
}

void BoardCollectives::broadcast(const Call& call) {
  const std::size_t total = call.count * size_of(call.type);
  const bool is_root = call.root == board_.rank();
  // Small tiles let the others read one while the root writes the next.
  for_each_tile(total, Board::slot_bytes / 4, [&](std::size_t offset, std::size_t bytes) {
    if (is_root) copy(board_.own(bytes), call.in + offset, bytes);
    board_.arrive();
    if (is_root) copy(call.out + offset, call.in + offset, bytes, stores_for(total));
    board_.await_all();
    if (!is_root) copy(call.out + offset, board_.of(call.root, bytes), bytes, stores_for(total));
  });
}

void BoardCollectives::all_gather(const Call& call) {
  const std::size_t block = call.count * size_of(call.type);
  for_each_tile(block, Board::slot_bytes, [&](std::size_t offset, std::size_t bytes) {
    copy(board_.own(bytes), call.in + offset, bytes);
    collect_blocks(call.out + offset, block, call.in + offset, bytes, 0, bytes);
  });
}

/// Block r goes to rank r, which reduces what it gets, or without a reducer lays it out.
void BoardCollectives::exchange_blocks(const Call& call, const Reducer* reducer) {
  const std::size_t element = size_of(call.type);
  const std::size_t block = call.count * element;
  const std::size_t tile = Board::slot_bytes / size_ / cache_line * cache_line;
  for_each_tile(block, tile, [&](std::size_t offset, std::size_t bytes) {
    const std::size_t written = size_ * bytes;
    for (std::size_t peer = 0; peer < size_; ++peer) {
      if (peer != rank_) copy(board_.own(written) + peer * bytes, call.in + peer * block + offset, bytes);
    }
    const std::byte* own = call.in + rank_ * block + offset;
    if (reducer == nullptr)
      return collect_blocks(call.out + offset, block, own, written, rank_ * bytes, bytes);
    board_.meet();
    reduce(*reducer, call.out + offset, own, written, rank_ * bytes, bytes / element, stores_for(block));
  });
}

void BoardCollectives::collect_blocks(std::byte* out, std::size_t block, const std::byte* own,
                                      std::size_t written, std::size_t offset, std::size_t bytes) {
  const Stores stores = stores_for(size_ * block);
  board_.arrive();
  copy(out + rank_ * block, own, bytes, stores);
  board_.await_all();
  for (std::size_t peer = 0; peer < size_; ++peer) {
    if (peer != rank_)
      copy(out + peer * block, board_.of(static_cast<int>(peer), written) + offset, bytes, stores);
  }
}

}  // namespace lockstep
