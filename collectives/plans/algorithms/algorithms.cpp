#include "collectives/plans/algorithms/algorithms.hpp"

#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

constexpr std::array algorithms{
    Algorithm{"ring", ring_plan},
    Algorithm{"bidirectional_ring", bidirectional_ring_plan},
    Algorithm{"halving_doubling", halving_doubling_plan},
    Algorithm{"recursive_doubling", recursive_doubling_plan},
    Algorithm{"tree", tree_plan},
    Algorithm{"double_tree", double_tree_plan},
    Algorithm{"bruck", bruck_plan},
    Algorithm{"direct", direct_plan},
    Algorithm{"one_shot", one_shot_plan},
    Algorithm{.name = "hierarchical", .plan = hierarchical_plan, .follows_hosts = true},
};

Plan plan_for_one(const Shape& shape) {
  PlanBuilder plan(shape, 1, 1);
  plan.combine(chunk(0), Place::output, {own(Place::input)});
  return plan.finish();
}

}  // namespace

std::span<const Algorithm> all_algorithms() { return algorithms; }

const Algorithm& find_algorithm(std::string_view name) {
  std::vector<std::string> choices;
  for (const Algorithm& algorithm : algorithms) {
    if (algorithm.name == name) return algorithm;
    choices.emplace_back(algorithm.name);
  }
  refuse("unknown algorithm '{}'; choose from: {}", name, join(choices, ", "));
}

Plan make_plan(const Algorithm& algorithm, const Shape& shape) {
  if (shape.size == 1) return plan_for_one(shape);
  Shape fixed = shape;
  fixed.collective = traits_of(shape.collective).planned_as.value_or(shape.collective);
  if (!has_root(fixed.collective)) fixed.root = 0;
  std::optional<Plan> plan = algorithm.plan(fixed);
  if (!plan) plan = direct_plan(fixed);
  if (!plan) fail(ErrorCode::unsupported, "{} has no plan", name_of(shape.collective));
  return std::move(*plan);
}

}  // namespace lockstep
