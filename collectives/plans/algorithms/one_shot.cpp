// One-shot all_reduce. Every rank sends its whole input to every other, and each reduces all of them in rank
// order. Nothing has lower latency, and nothing moves more. The other collectives are one shot in "direct".
//
// Rounds: 1, with N-1 messages.
// Bytes sent by a rank: n(N-1).
#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"

namespace lockstep {

std::optional<Plan> one_shot_plan(const Shape& shape) {
  if (shape.collective != Collective::all_reduce) return std::nullopt;
  PlanBuilder plan(shape, 1, 1);
  plan.send(chunk(0), Place::input, plan.others());
  plan.combine(chunk(0), Place::output, plan.from_all(Place::input));
  return plan.finish();
}

}  // namespace lockstep
