// Bruck's algorithm, in Träff's circulant form. A rank holds a window of chunks that starts at its own. To
// reduce, it sends the far half of the window to the rank at which that half starts, until one chunk is left.
// To gather, the window grows back. Unlike halving_doubling, it costs nothing extra when N is no power of
// two.
//
// Rounds: log2 N, rounded up, for reduce_scatter and all_gather; twice that for all_reduce.
// Bytes sent by a rank: n(N-1)/N for each half of all_reduce, the least possible.
#include <algorithm>

#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"

namespace lockstep {
namespace {

/// A window of `kept + moved` chunks becomes one of `kept`.
struct Halving {
  int kept;
  int moved;
};

std::vector<Halving> halvings(int size) {
  std::vector<Halving> rounds;
  for (int window = size; window > 1; window -= window / 2)
    rounds.push_back({window - window / 2, window / 2});
  return rounds;
}

void bruck_reduce_scatter(PlanBuilder& plan) {
  const int rank = plan.rank;
  Place held = Place::input;
  for (const auto [kept, moved] : halvings(plan.size)) {
    plan.send({rank + kept, moved}, held, {rank + kept});
    // An odd window's middle chunk gets no partial yet, but must lie with those that it will travel with.
    if (held == Place::input && kept > moved) plan.combine(chunk(rank + moved), Place::scratch, {own(held)});
    plan.combine({rank, moved}, kept == 1 ? Place::output : Place::scratch,
                 {own(held), plan.from(rank - kept, held)});
    held = Place::scratch;
  }
}

void bruck_all_gather(PlanBuilder& plan, Place origin) {
  const int rank = plan.rank;
  std::vector<Halving> rounds = halvings(plan.size);
  std::reverse(rounds.begin(), rounds.end());
  Place held = origin;
  for (const auto [kept, moved] : rounds) {
    plan.send({rank, moved}, held, {rank - kept});
    plan.receive(chunk(rank), rank, held);
    plan.receive({rank + kept, moved}, rank + kept, held);
    held = Place::output;
  }
}

}  // namespace

std::optional<Plan> bruck_plan(const Shape& shape) {
  if (has_root(shape.collective) || shape.collective == Collective::all_to_all) return std::nullopt;
  PlanBuilder plan(shape, shape.size, shape.size / 2);
  if (reduces(shape.collective)) bruck_reduce_scatter(plan);
  if (shape.collective == Collective::all_reduce) bruck_all_gather(plan, Place::output);
  if (shape.collective == Collective::all_gather) bruck_all_gather(plan, Place::input);
  return plan.finish();
}

}  // namespace lockstep
