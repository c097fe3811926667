// Collectives over trees. A chain, a star and a binomial tree differ only in who is whose parent.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "collectives/plans/plan.hpp"

namespace lockstep {

/// Each rank's parent. The top of the tree is its own.
using Tree = std::vector<int>;

/// A tree under `shape.root`, from a rule that gives a parent in distances after the root.
Tree tree_from_root(const Shape& shape, const std::function<int(int)>& parent_of);

/// Tree t carries chunk t: up for reduce, down for broadcast, up and down again for all_reduce. Nothing for
/// other collectives. On the way up a rank serves first the trees in which it is a leaf, since those wait for
/// nobody; the way down is the reverse.
std::optional<Plan> forest_plan(const Shape& shape, const std::vector<Tree>& trees);

}  // namespace lockstep
