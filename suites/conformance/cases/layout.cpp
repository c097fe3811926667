#include "suites/conformance/cases/layout.hpp"

#include "lib/hash.hpp"

namespace lockstep::conformance {
namespace {

/// The length of a block that may differ from its neighbours': often none or all of the case's count.
std::size_t varying_count(const Case& c, int from, int to) {
  const std::uint64_t random = fold(c.seed, from, to);
  if (random % 4 == 0) return 0;
  return random % 4 == 1 ? (random >> 2) % (c.count + 1) : c.count;
}

template <class Make>
std::vector<Block> for_each_rank(const Case& c, Make make) {
  std::vector<Block> blocks;
  blocks.reserve(static_cast<std::size_t>(c.ranks));
  for (int rank = 0; rank < c.ranks; ++rank) blocks.push_back(make(rank));
  return blocks;
}

/// Every rank sends to the one `root` places on. With an odd seed nothing goes round the end, as long as
/// that leaves every rank something to do.
Layout shift(const Case& c, int rank) {
  const bool wraps = c.seed % 2 == 0 || 2 * c.root > c.ranks;
  Layout layout;
  if (wraps || rank + c.root < c.ranks) {
    layout.to = (rank + c.root) % c.ranks;
    layout.in = {{rank, 0, c.count}};
  }
  if (wraps || rank >= c.root) {
    layout.from = (rank + c.ranks - c.root) % c.ranks;
    layout.out = {{layout.from, 0, c.count}};
  }
  return layout;
}

Layout apart(const Case& c, int rank) {
  using Blocks = std::vector<Block>;
  const auto at_root = [&](const Blocks& blocks) { return rank == c.root ? blocks : Blocks{}; };
  const auto each = [&](auto make) { return for_each_rank(c, make); };
  const auto own = [&](int number) { return Block{rank, number, c.count}; };
  const auto first_of = [&](int peer) { return Block{peer, 0, c.count}; };
  const auto share_of = [&](int peer) { return Block{peer, 0, varying_count(c, peer, 0)}; };
  const Block reduced{Block::all_ranks, 0, c.count};

  switch (c.collective) {
    case Collective::all_reduce:
      return {{own(0)}, {reduced}};
    case Collective::reduce:
      return {{own(0)}, at_root({reduced})};
    case Collective::reduce_scatter:
      return {each(own), {{Block::all_ranks, rank, c.count}}};
    case Collective::broadcast:
      return {at_root({own(0)}), {first_of(c.root)}};
    case Collective::all_gather:
      return {{own(0)}, each(first_of)};
    case Collective::gather:
      return {{own(0)}, at_root(each(first_of))};
    case Collective::scatter:
      return {at_root(each(own)), {{c.root, rank, c.count}}};
    case Collective::all_to_all:
      return {each(own), each([&](int peer) { return Block{peer, rank, c.count}; })};
    case Collective::all_gather_v:
      return {{share_of(rank)}, each(share_of)};
    case Collective::all_to_all_v:
      return {each([&](int peer) {
                return Block{rank, peer, varying_count(c, rank, peer)};
              }),
              each([&](int peer) {
                return Block{peer, rank, varying_count(c, peer, rank)};
              })};
    case Collective::send_receive:
      return shift(c, rank);
    default:
      return {};
  }
}

}  // namespace

Layout layout_of(const Case& c, int rank) {
  Layout layout = apart(c, rank);
  layout.in_place = c.in_place && !layout.in.empty() && !layout.out.empty();
  if (layout.in_place && layout.in.size() != layout.out.size()) {
    const std::vector<Block>& larger = layout.in.size() > 1 ? layout.in : layout.out;
    layout.overlap_at = total_count({larger.begin(), larger.begin() + rank});
  }
  return layout;
}

std::size_t total_count(const std::vector<Block>& blocks) {
  std::size_t total = 0;
  for (const Block& block : blocks) total += block.count;
  return total;
}

std::uint64_t buffer_bytes(const Case& c) {
  const bool one_block = c.collective <= Collective::broadcast || c.collective >= Collective::barrier;
  return c.count * size_of(c.type) * (one_block ? 1 : static_cast<std::size_t>(c.ranks));
}

bool crosses_ranks(const Case& c) {
  if (c.ranks == 1 || c.count == 0 || c.mismatch != Mismatch::none) return false;
  for (int rank = 0; rank < c.ranks; ++rank) {
    for (const Block& block : apart(c, rank).out) {
      if (block.rank != rank && block.count > 0) return true;
    }
  }
  return false;
}

int calls_at_once(const Case& c) { return c.pacing >= Pacing::back_to_back ? c.calls : 1; }

std::uint64_t bytes_at_once(const Case& c) {
  const auto sets = static_cast<std::uint64_t>(calls_at_once(c)) * (c.in_place ? 1 : 2);
  // No machine has this much, and the cap keeps later products from wrapping.
  return std::min(buffer_bytes(c), (std::uint64_t{1} << 46) / sets) * sets;
}

}  // namespace lockstep::conformance
