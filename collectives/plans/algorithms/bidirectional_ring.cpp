// Bidirectional ring. A chunk's partials start on the far side of the ring and reach its owner from both
// neighbours, and the result spreads back the same two ways. Both directions of every link carry data.
//
// Rounds: N/2, rounded down, for reduce_scatter, all_gather, reduce and broadcast; twice that for all_reduce.
// Bytes sent by a rank: as in the ring, half to each neighbour. The root of a broadcast sends 2n.
#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/forest.hpp"

namespace lockstep {
namespace {

/// One way round the ring: to which neighbour chunks move, and how many hops they make.
struct Way {
  int step;
  int hops;

  /// Where a partial lies on a rank that is `distance` from its owner.
  [[nodiscard]] Place partial_at(int distance) const {
    return distance == hops ? Place::input : Place::scratch;
  }
};

std::vector<Way> ways_that_reach(int distance, int size) {
  std::vector<Way> ways{{1, size / 2}, {-1, (size - 1) / 2}};
  std::erase_if(ways, [&](Way way) { return way.hops < distance; });
  return ways;
}

void two_way_reduce_scatter(PlanBuilder& plan) {
  const int rank = plan.rank;
  std::vector<Source> last{own(Place::input)};
  for (int distance = plan.size / 2; distance >= 1; --distance) {
    const std::vector<Way> ways = ways_that_reach(distance, plan.size);
    for (const Way way : ways) {
      plan.send(chunk(rank + way.step * distance), way.partial_at(distance), {rank + way.step});
    }
    for (const Way way : ways) {
      const Source partial = plan.from(rank - way.step, way.partial_at(distance));
      if (distance == 1) {
        last.push_back(partial);
      } else {
        plan.combine(chunk(rank + way.step * (distance - 1)), Place::scratch, {partial, own(Place::input)});
      }
    }
  }
  plan.combine(chunk(rank), Place::output, std::move(last));
}

void two_way_all_gather(PlanBuilder& plan, Place origin) {
  const int rank = plan.rank;
  for (int distance = 1; distance <= plan.size / 2; ++distance) {
    const std::vector<Way> ways = ways_that_reach(distance, plan.size);
    const Place sent = distance == 1 ? origin : Place::output;
    for (const Way way : ways) plan.send(chunk(rank - way.step * (distance - 1)), sent, {rank + way.step});
    if (distance == 1) plan.receive(chunk(rank), rank, origin);
    for (const Way way : ways) plan.receive(chunk(rank - way.step * distance), rank - way.step, sent);
  }
}

Tree two_chains(const Shape& shape) {
  return tree_from_root(shape,
                        [&](int distance) { return distance + (distance <= shape.size / 2 ? -1 : 1); });
}

}  // namespace

std::optional<Plan> bidirectional_ring_plan(const Shape& shape) {
  PlanBuilder plan(shape, shape.size, 1);
  switch (shape.collective) {
    case Collective::all_reduce:
      two_way_reduce_scatter(plan);
      two_way_all_gather(plan, Place::output);
      return plan.finish();
    case Collective::reduce_scatter:
      two_way_reduce_scatter(plan);
      return plan.finish();
    case Collective::all_gather:
      two_way_all_gather(plan, Place::input);
      return plan.finish();
    default:
      return forest_plan(shape, {two_chains(shape)});
  }
}

}  // namespace lockstep
