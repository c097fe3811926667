// Double binary tree (Sanders, Speck and Träff). Half of a binary tree's ranks are leaves, with little to
// send. So two trees carry half of the data each, and a rank that has children in one is a leaf of the other.
// For reduce and broadcast the root stands above both.
//
// Rounds: about log2 N for reduce and broadcast; twice that for all_reduce.
// Bytes sent by a rank: at most n for reduce and broadcast and 2n for all_reduce, whatever N is.
#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/forest.hpp"

namespace lockstep {
namespace {

/// In heap order only the first half of `ranks` has children, and reversing them makes it the other half.
Tree heap_of(const std::vector<int>& ranks, const Shape& shape) {
  Tree tree(shape.size, has_root(shape.collective) ? shape.root : ranks.front());
  for (std::size_t i = 1; i < ranks.size(); ++i) tree[ranks[i]] = ranks[(i - 1) / 2];
  return tree;
}

}  // namespace

std::optional<Plan> double_tree_plan(const Shape& shape) {
  std::vector<int> ranks;
  for (int distance = has_root(shape.collective) ? 1 : 0; distance < shape.size; ++distance) {
    ranks.push_back(wrap(shape.root + distance, shape.size));
  }
  return forest_plan(shape, {heap_of(ranks, shape), heap_of({ranks.rbegin(), ranks.rend()}, shape)});
}

}  // namespace lockstep
