#include "bench/table/collectives.hpp"

#include <algorithm>

namespace lockstep::bench {
namespace {

// The share of a call's bytes that a rank's link carries.
double whole(double /*ranks*/) { return 1; }
double all_but_own(double ranks) { return (ranks - 1) / ranks; }
double twice_all_but_own(double ranks) { return 2 * all_but_own(ranks); }

// clang-format off
constexpr std::array<CollectiveSpec, all_collectives.size()> specs{{
  {Collective::all_reduce, "all_reduce_perf", BlockSource::reduction, InPlace::same_buffer, twice_all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_reduce(a.in, a.out, a.op); }},
  {Collective::reduce, "reduce_perf", BlockSource::reduction, InPlace::same_buffer, whole,
   [](auto& comm, const CallArguments& a) { return comm.reduce(a.in, a.out, a.root, a.op); }},
  {Collective::broadcast, "broadcast_perf", BlockSource::root, InPlace::same_buffer, whole,
   [](auto& comm, const CallArguments& a) { return comm.broadcast(a.in, a.out, a.root); }},
  {Collective::all_gather, "all_gather_perf", BlockSource::each_rank, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_gather(a.in, a.out); }},
  {Collective::reduce_scatter, "reduce_scatter_perf", BlockSource::reduction, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.reduce_scatter(a.in, a.out, a.op); }},
  {Collective::all_to_all, "alltoall_perf", BlockSource::each_rank, InPlace::same_buffer, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_to_all(a.in, a.out); }},
  {Collective::gather, "gather_perf", BlockSource::each_rank, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.gather(a.in, a.out, a.root); }},
  {Collective::scatter, "scatter_perf", BlockSource::root, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.scatter(a.in, a.out, a.root); }},
  {Collective::all_gather_v, "", BlockSource::each_rank, InPlace::own_block, all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_gather_v(a.in, a.out, a.counts); }},
  {Collective::all_to_all_v, "alltoallv_perf", BlockSource::each_rank, InPlace::same_buffer_and_counts,
   all_but_own,
   [](auto& comm, const CallArguments& a) { return comm.all_to_all_v(a.in, a.counts, a.out, a.counts); }},
  {Collective::barrier, "", BlockSource::none, InPlace::never, whole,
   [](auto& comm, const CallArguments& /*none*/) { return comm.barrier(); }},
  {Collective::send_receive, "sendrecv_perf", BlockSource::sender, InPlace::never, whole,
   [](auto& comm, const CallArguments& a) { return comm.send_receive(a.in, a.to, a.out, a.from); }},
}};
// clang-format on

}  // namespace

std::size_t CollectiveSpec::in_blocks(int rank, int ranks, int root) const {
  if (source == BlockSource::none || (traits().root_sends && rank != root)) return 0;
  return traits().in_per_rank ? ranks : 1;
}

std::size_t CollectiveSpec::out_blocks(int rank, int ranks, int root) const {
  if (source == BlockSource::none || (traits().root_receives && rank != root)) return 0;
  return traits().out_per_rank ? ranks : 1;
}

bool CollectiveSpec::overwrites_input() const {
  return reduces(collective) || (traits().in_per_rank && traits().out_per_rank);
}

const CollectiveSpec& spec_of(Collective collective) {
  return *std::ranges::find(specs, collective, &CollectiveSpec::collective);
}

}  // namespace lockstep::bench
