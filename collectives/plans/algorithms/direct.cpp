// Direct. Data goes straight to the rank that needs it. all_reduce takes two shots: every rank reduces one
// chunk from all inputs at once, then hands the result to everyone. It has a plan for every collective, and
// stands in where another algorithm has none.
//
// Rounds: 1, or 2 for all_reduce, with N-1 messages each.
// Bytes sent by a rank: n(N-1)/N a round. The root of a broadcast sends n(N-1), and that of a reduce reads
// it.
#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/forest.hpp"

namespace lockstep {
namespace {

// Each rank starts with a different peer, so that they do not all call on the same one at once.

void send_each_its_chunk(PlanBuilder& plan) {
  for (int i = 1; i < plan.size; ++i) plan.send(chunk(plan.rank + i), Place::input, {plan.rank + i});
}

void receive_a_chunk_from_each(PlanBuilder& plan, Place origin) {
  for (int i = 0; i < plan.size; ++i) plan.receive(chunk(plan.rank - i), plan.rank - i, origin);
}

void direct_reduce_scatter(PlanBuilder& plan) {
  send_each_its_chunk(plan);
  plan.combine(chunk(plan.rank), Place::output, plan.from_all(Place::input));
}

void direct_all_gather(PlanBuilder& plan, Place origin) {
  plan.send(chunk(plan.rank), origin, plan.others());
  receive_a_chunk_from_each(plan, origin);
}

void direct_gather(PlanBuilder& plan, int root) {
  plan.send(chunk(plan.rank), Place::input, {root});
  if (plan.rank == root) receive_a_chunk_from_each(plan, Place::input);
}

void direct_scatter(PlanBuilder& plan, int root) {
  if (plan.rank == root) send_each_its_chunk(plan);
  plan.receive(chunk(plan.rank), root, Place::input);
}

}  // namespace

std::optional<Plan> direct_plan(const Shape& shape) {
  PlanBuilder plan(shape, shape.size, 1);
  switch (shape.collective) {
    case Collective::all_reduce:
      direct_reduce_scatter(plan);
      direct_all_gather(plan, Place::output);
      break;
    case Collective::reduce_scatter:
      direct_reduce_scatter(plan);
      break;
    case Collective::all_gather:
      direct_all_gather(plan, Place::input);
      break;
    case Collective::all_to_all:
      send_each_its_chunk(plan);
      receive_a_chunk_from_each(plan, Place::input);
      break;
    case Collective::gather:
      direct_gather(plan, shape.root);
      break;
    case Collective::scatter:
      direct_scatter(plan, shape.root);
      break;
    default:
      return forest_plan(shape, {Tree(shape.size, shape.root)});
  }
  return plan.finish();
}

}  // namespace lockstep
