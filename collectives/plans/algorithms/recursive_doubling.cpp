// Recursive doubling. Partners at twice the last distance swap all that they have. Both reduce the same two
// operands in the same order, so they keep the same bits. For small messages, where only rounds count.
//
// Rounds: log2 P, where P is N rounded down to a power of two; two more if P < N, to fold pairs and unfold.
// Bytes sent by a rank: n log2 P for all_reduce, and n more in a pair. all_gather is halving_doubling's.
#include <algorithm>

#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/hypercube.hpp"

namespace lockstep {
namespace {

constexpr Range all = chunk(0);

void lead(PlanBuilder& plan, const Hypercube& cube) {
  const int corner = cube.corner_of(plan.rank);
  if (cube.has_follower(corner)) {
    plan.combine(all, Place::scratch, {own(Place::input), plan.from(plan.rank + 1, Place::input)});
  }
  for (int distance = 1; distance < cube.corners(); distance *= 2) {
    const auto held_by = [&](int c) {
      return plan.from(cube.leader(c), distance == 1 ? cube.folded_at(c) : Place::scratch);
    };
    const int other = corner ^ distance;
    plan.send(all, held_by(corner).place, {cube.leader(other)});
    plan.combine(all, 2 * distance == cube.corners() ? Place::output : Place::scratch,
                 {held_by(std::min(corner, other)), held_by(std::max(corner, other))});
  }
  if (cube.has_follower(corner)) plan.send(all, Place::output, {plan.rank + 1});
}

}  // namespace

std::optional<Plan> recursive_doubling_plan(const Shape& shape) {
  if (shape.collective == Collective::all_gather) return halving_doubling_plan(shape);
  if (shape.collective != Collective::all_reduce) return std::nullopt;
  const Hypercube cube(shape.size);
  PlanBuilder plan(shape, 1, 1);
  if (cube.follows(shape.rank)) {
    plan.send(all, Place::input, {shape.rank - 1});
    plan.receive(all, shape.rank - 1, Place::output);
  } else {
    lead(plan, cube);
  }
  return plan.finish();
}

}  // namespace lockstep
