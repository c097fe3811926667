// Binomial tree. Counting from the root, a rank's parent is its number without the lowest set bit, so every
// subtree is a run of adjacent ranks. all_reduce is a reduce to rank 0 and a broadcast back.
//
// Rounds: log2 N, rounded up, for reduce, broadcast, gather and scatter; twice that for all_reduce.
// Bytes sent by a rank: n to its parent, and n to each of up to log2 N children. In gather and scatter an
// edge carries only the blocks of the subtree below it.
#include <algorithm>
#include <bit>

#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/forest.hpp"

namespace lockstep {
namespace {

constexpr int parent_of(int distance) { return distance & (distance - 1); }

/// The blocks of a subtree, given its top's distance after the root. They start with the top's own.
Range subtree(const Shape& shape, int distance) {
  return {shape.root + distance,
          distance == 0 ? shape.size : std::min(distance & -distance, shape.size - distance)};
}

std::vector<Range> subtrees_below(const Shape& shape, int distance) {
  std::vector<Range> below;
  for (int step = 1; step < subtree(shape, distance).count; step *= 2)
    below.push_back(subtree(shape, distance + step));
  return below;
}

int largest_subtree(const Shape& shape) {
  const int last = static_cast<int>(std::bit_floor(static_cast<unsigned>(shape.size - 1)));
  return std::max(last / 2, shape.size - last);
}

Plan gather(const Shape& shape) {
  PlanBuilder plan(shape, shape.size, largest_subtree(shape));
  const int distance = wrap(shape.rank - shape.root, shape.size);
  const auto gathered_at = [](Range blocks) { return blocks.count == 1 ? Place::input : Place::scratch; };
  const Range mine = subtree(shape, distance);
  const Place into = distance == 0 ? Place::output : Place::scratch;
  if (mine.count > 1) plan.combine(chunk(shape.rank), into, {own(Place::input)});
  for (const Range child : subtrees_below(shape, distance)) {
    plan.combine(child, into, {plan.from(child.first, gathered_at(child))});
  }
  if (distance != 0) plan.send(mine, gathered_at(mine), {shape.root + parent_of(distance)});
  return plan.finish();
}

Plan scatter(const Shape& shape) {
  PlanBuilder plan(shape, shape.size, largest_subtree(shape));
  const int distance = wrap(shape.rank - shape.root, shape.size);
  const auto held_at = [](int top) { return top == 0 ? Place::input : Place::scratch; };
  const Range mine = subtree(shape, distance);
  if (distance != 0) {
    const int parent = parent_of(distance);
    plan.combine(mine, mine.count == 1 ? Place::output : Place::scratch,
                 {plan.from(shape.root + parent, held_at(parent))});
  }
  std::vector<Range> children = subtrees_below(shape, distance);
  std::reverse(children.begin(), children.end());
  for (const Range child : children) plan.send(child, held_at(distance), {child.first});
  if (mine.count > 1) plan.receive(chunk(shape.rank), shape.rank, held_at(distance));
  return plan.finish();
}

}  // namespace

std::optional<Plan> tree_plan(const Shape& shape) {
  if (shape.collective == Collective::gather) return gather(shape);
  if (shape.collective == Collective::scatter) return scatter(shape);
  return forest_plan(shape, {tree_from_root(shape, parent_of)});
}

}  // namespace lockstep
