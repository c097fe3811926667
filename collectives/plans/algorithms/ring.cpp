// Ring. Each rank talks only to the next. A chunk goes once round the ring to be reduced, and once more to be
// handed out. reduce and broadcast pass the whole tile along a chain, and successive tiles keep it full.
//
// Rounds: N-1 for reduce_scatter, all_gather, reduce and broadcast; 2(N-1) for all_reduce.
// Bytes sent by a rank: n(N-1)/N for each half of all_reduce, the least possible; n in a chain.
#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/forest.hpp"

namespace lockstep {
namespace {

void ring_reduce_scatter(PlanBuilder& plan) {
  const int rank = plan.rank;
  for (int round = 1; round < plan.size; ++round) {
    const Place sent = round == 1 ? Place::input : Place::scratch;
    const Place into = round == plan.size - 1 ? Place::output : Place::scratch;
    plan.send(chunk(rank - round), sent, {rank + 1});
    plan.combine(chunk(rank - round - 1), into, {plan.from(rank - 1, sent), own(Place::input)});
  }
}

void ring_all_gather(PlanBuilder& plan, Place origin) {
  const int rank = plan.rank;
  for (int round = 0; round < plan.size - 1; ++round) {
    const Place sent = round == 0 ? origin : Place::output;
    plan.send(chunk(rank - round), sent, {rank + 1});
    if (round == 0) plan.receive(chunk(rank), rank, origin);
    plan.receive(chunk(rank - round - 1), rank - 1, sent);
  }
}

}  // namespace

std::optional<Plan> ring_plan(const Shape& shape) {
  PlanBuilder plan(shape, shape.size, 1);
  switch (shape.collective) {
    case Collective::all_reduce:
      ring_reduce_scatter(plan);
      ring_all_gather(plan, Place::output);
      return plan.finish();
    case Collective::reduce_scatter:
      ring_reduce_scatter(plan);
      return plan.finish();
    case Collective::all_gather:
      ring_all_gather(plan, Place::input);
      return plan.finish();
    case Collective::reduce:
      return forest_plan(shape, {tree_from_root(shape, [](int distance) { return distance + 1; })});
    case Collective::broadcast:
      return forest_plan(shape, {tree_from_root(shape, [](int distance) { return distance - 1; })});
    default:
      return std::nullopt;
  }
}

}  // namespace lockstep
