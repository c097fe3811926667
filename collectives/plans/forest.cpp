#include "collectives/plans/forest.hpp"

#include <algorithm>

#include "collectives/plans/builder.hpp"

namespace lockstep {
namespace {

/// What one rank sees of one tree.
struct Node {
  Range range;
  int parent = 0;
  bool parent_is_top = false;
  /// In order of distance after this rank. A leaf's values are its input, and the others' are partials.
  std::vector<Source> children;
};

Node node_of(const Tree& tree, int rank, Range range) {
  const int size = static_cast<int>(tree.size());
  std::vector<Place> holds(size, Place::input);
  for (const int parent : tree) holds[parent] = Place::scratch;
  Node node{range, tree[rank], tree[tree[rank]] == tree[rank], {}};
  for (int distance = 1; distance < size; ++distance) {
    const int child = (rank + distance) % size;
    if (tree[child] == rank) node.children.push_back({child, holds[child]});
  }
  return node;
}

void reduce_up(PlanBuilder& plan, const Node& node) {
  if (!node.children.empty()) {
    std::vector<Source> sources = node.children;
    sources.insert(sources.begin(), own(Place::input));
    plan.combine(node.range, node.parent == plan.rank ? Place::output : Place::scratch, std::move(sources));
  }
  plan.send(node.range, node.children.empty() ? Place::input : Place::scratch, {node.parent});
}

/// `origin` is where the top holds the values.
void broadcast_down(PlanBuilder& plan, const Node& node, Place origin) {
  // The farthest child goes first, because a binomial tree has most ranks waiting behind it.
  std::vector<int> children;
  children.reserve(node.children.size());
  for (const Source& child : node.children) children.push_back(child.peer);
  std::reverse(children.begin(), children.end());
  if (node.parent == plan.rank) {
    plan.send(node.range, origin, std::move(children));
    plan.receive(node.range, plan.rank, origin);
  } else {
    plan.receive(node.range, node.parent, node.parent_is_top ? origin : Place::output);
    plan.send(node.range, Place::output, std::move(children));
  }
}

}  // namespace

Tree tree_from_root(const Shape& shape, const std::function<int(int)>& parent_of) {
  Tree tree(shape.size, shape.root);
  for (int distance = 1; distance < shape.size; ++distance) {
    tree[wrap(shape.root + distance, shape.size)] = wrap(shape.root + parent_of(distance), shape.size);
  }
  return tree;
}

std::optional<Plan> forest_plan(const Shape& shape, const std::vector<Tree>& trees) {
  const bool up = shape.collective == Collective::all_reduce || shape.collective == Collective::reduce;
  const bool down = shape.collective == Collective::all_reduce || shape.collective == Collective::broadcast;
  if (!up && !down) return std::nullopt;

  const int count = static_cast<int>(trees.size());
  std::vector<Node> nodes;
  nodes.reserve(count);
  for (int t = 0; t < count; ++t) nodes.push_back(node_of(trees[t], shape.rank, chunk(t)));
  std::stable_partition(nodes.begin(), nodes.end(), [](const Node& node) { return node.children.empty(); });

  PlanBuilder plan(shape, count, 1);
  for (int t = 0; up && t < count; ++t) reduce_up(plan, nodes[t]);
  for (int t = count - 1; down && t >= 0; --t)
    broadcast_down(plan, nodes[t], up ? Place::output : Place::input);
  return plan.finish();
}

}  // namespace lockstep
