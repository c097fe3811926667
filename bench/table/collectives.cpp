#include "bench/table/collectives.hpp"

#include <algorithm>

namespace lockstep::bench {
namespace {

constexpr BufferShape no_buffer{};
constexpr BufferShape one_block{BufferShape::Blocks::one};
constexpr BufferShape per_rank{BufferShape::Blocks::per_rank};
constexpr BufferShape one_block_on_root{BufferShape::Blocks::one, true};
constexpr BufferShape per_rank_on_root{BufferShape::Blocks::per_rank, true};

// The share of a call's bytes that a rank's link carries.
double whole(double /*ranks*/) { return 1; }
double all_but_own(double ranks) { return (ranks - 1) / ranks; }
double twice_all_but_own(double ranks) { return 2 * all_but_own(ranks); }

// clang-format off
constexpr std::array<CollectiveSpec, all_collectives.size()> specs{{
  {Collective::all_reduce, "all_reduce_perf",
   one_block, one_block, BlockSource::reduction, InPlace::same_buffer, twice_all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_reduce(a.in, a.out, a.op); }},
  {Collective::reduce, "reduce_perf",
   one_block, one_block_on_root, BlockSource::reduction, InPlace::same_buffer, whole,
   [](auto& comm, const CallArguments& a) { return comm.reduce(a.in, a.out, a.root, a.op); }},
  {Collective::broadcast, "broadcast_perf",
   one_block_on_root, one_block, BlockSource::root, InPlace::same_buffer, whole,
   [](auto& comm, const CallArguments& a) { return comm.broadcast(a.in, a.out, a.root); }},
  {Collective::all_gather, "all_gather_perf",
   one_block, per_rank, BlockSource::each_rank, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_gather(a.in, a.out); }},
  {Collective::reduce_scatter, "reduce_scatter_perf",
   per_rank, one_block, BlockSource::reduction, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.reduce_scatter(a.in, a.out, a.op); }},
  {Collective::all_to_all, "alltoall_perf",
   per_rank, per_rank, BlockSource::each_rank, InPlace::same_buffer, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_to_all(a.in, a.out); }},
  {Collective::gather, "gather_perf",
   one_block, per_rank_on_root, BlockSource::each_rank, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.gather(a.in, a.out, a.root); }},
  {Collective::scatter, "scatter_perf",
   per_rank_on_root, one_block, BlockSource::root, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.scatter(a.in, a.out, a.root); }},
  {Collective::all_gather_v, "",
   one_block, per_rank, BlockSource::each_rank, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_gather_v(a.in, a.out, a.counts); },
   /*takes_counts=*/true},
  {Collective::all_to_all_v, "alltoallv_perf",
   per_rank, per_rank, BlockSource::each_rank, InPlace::same_buffer_and_counts, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_to_all_v(a.in, a.counts, a.out, a.counts); },
   /*takes_counts=*/true},
  {Collective::barrier, "",
   no_buffer, no_buffer, BlockSource::none, InPlace::never, whole,
   [](auto& comm, const CallArguments& /*none*/) { return comm.barrier(); }},
  {Collective::send_receive, "sendrecv_perf",
   one_block, one_block, BlockSource::sender, InPlace::never, whole,
   [](auto& comm, const CallArguments& a) { return comm.send_receive(a.in, a.to, a.out, a.from); }},
}};
// clang-format on

}  // namespace

std::size_t BufferShape::blocks_on(int rank, int ranks, int root) const {
  if (blocks == Blocks::none || (root_only && rank != root)) return 0;
  return is_per_rank() ? ranks : 1;
}

std::size_t CollectiveSpec::most_blocks(int ranks) const {
  return in.is_per_rank() || out.is_per_rank() ? ranks : 1;
}

bool CollectiveSpec::overwrites_input() const {
  return source == BlockSource::reduction || (in.is_per_rank() && out.is_per_rank());
}

const CollectiveSpec& spec_of(Collective collective) {
  return *std::ranges::find(specs, collective, &CollectiveSpec::collective);
}

}  // namespace lockstep::bench
