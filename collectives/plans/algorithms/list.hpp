// One function for each file in this folder. In their opening comments N is the number of ranks, and n the
// bytes in a rank's larger buffer.
#pragma once

#include <optional>

#include "collectives/plans/plan.hpp"

namespace lockstep {

std::optional<Plan> ring_plan(const Shape& shape);
std::optional<Plan> bidirectional_ring_plan(const Shape& shape);
std::optional<Plan> halving_doubling_plan(const Shape& shape);
std::optional<Plan> recursive_doubling_plan(const Shape& shape);
std::optional<Plan> tree_plan(const Shape& shape);
std::optional<Plan> double_tree_plan(const Shape& shape);
std::optional<Plan> bruck_plan(const Shape& shape);
std::optional<Plan> direct_plan(const Shape& shape);
std::optional<Plan> one_shot_plan(const Shape& shape);
std::optional<Plan> hierarchical_plan(const Shape& shape);

}  // namespace lockstep
