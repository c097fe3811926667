// Recursive halving and doubling (Rabenseifner). Partners at half the last distance swap half of what they
// still hold and reduce the half they keep. Then the results retrace those steps, doubling each time.
//
// Rounds: log2 P for reduce_scatter and all_gather, 2 log2 P for all_reduce, where P is N rounded down to a
// power of two. If P < N, pairs of ranks first fold into one and at last unfold: two more rounds.
// Bytes sent by a rank: n(P-1)/P for each half of all_reduce, and up to n more in a pair.
#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/hypercube.hpp"

namespace lockstep {
namespace {

class HalvingDoubling {
 public:
  explicit HalvingDoubling(const Shape& shape)
      : cube_(shape.size),
        corner_(cube_.corner_of(shape.rank)),
        reduces_(reduces(shape.collective)),
        gathers_(shape.collective != Collective::reduce_scatter),
        all_{0, reduces_ && gathers_ ? cube_.corners() : shape.size},
        plan_(shape, all_.count, cube_.has_follower(0) ? all_.count : all_.count / 2) {}

  Plan build() {
    if (cube_.follows(plan_.rank)) {
      follow();
    } else {
      if (cube_.has_follower(corner_)) fold();
      if (reduces_) halve();
      if (gathers_) double_back();
      if (cube_.has_follower(corner_)) unfold();
    }
    return plan_.finish();
  }

 private:
  /// The chunks of the aligned group of `width` corners that holds `corner`.
  [[nodiscard]] Range share(int corner, int width) const {
    const int first = corner / width * width;
    if (all_.count == cube_.corners()) return {first, width};
    return {cube_.leader(first), cube_.leader(first + width) - cube_.leader(first)};
  }

  void follow() {
    const int rank = plan_.rank;
    plan_.send(reduces_ ? all_ : chunk(rank), Place::input, {rank - 1});
    plan_.receive(gathers_ ? all_ : chunk(rank), rank - 1, gathers_ ? Place::output : Place::scratch);
  }

  void fold() {
    const int rank = plan_.rank;
    if (reduces_) {
      plan_.combine(all_, Place::scratch, {own(Place::input), plan_.from(rank + 1, Place::input)});
    } else {
      for (const int owner : {rank, rank + 1}) plan_.receive(chunk(owner), owner, Place::input);
    }
  }

  void unfold() {
    const int rank = plan_.rank;
    if (gathers_) {
      plan_.send(all_, Place::output, {rank + 1});
    } else {
      plan_.send(chunk(rank + 1), Place::scratch, {rank + 1});
      plan_.receive(chunk(rank), rank, Place::scratch);
    }
  }

  void halve() {
    // A reduce_scatter's output has no room for the follower's block.
    const Place last = !gathers_ && cube_.has_follower(corner_) ? Place::scratch : Place::output;
    for (int width = cube_.corners() / 2; width >= 1; width /= 2) {
      const auto at = [&](int c) {
        return 2 * width == cube_.corners() ? cube_.folded_at(c) : Place::scratch;
      };
      const int other = corner_ ^ width;
      plan_.send(share(other, width), at(corner_), {cube_.leader(other)});
      plan_.combine(share(corner_, width), width == 1 ? last : Place::scratch,
                    {own(at(corner_)), plan_.from(cube_.leader(other), at(other))});
    }
  }

  void double_back() {
    for (int width = 1; width < cube_.corners(); width *= 2) {
      const auto at = [&](int c) {
        return width == 1 && !reduces_ && !cube_.has_follower(c) ? Place::input : Place::output;
      };
      const int other = corner_ ^ width;
      plan_.send(share(corner_, width), at(corner_), {cube_.leader(other)});
      plan_.receive(share(corner_, width), plan_.rank, at(corner_));
      plan_.receive(share(other, width), cube_.leader(other), at(other));
    }
  }

  Hypercube cube_;
  int corner_;
  bool reduces_;
  bool gathers_;
  Range all_;
  PlanBuilder plan_;
};

}  // namespace

std::optional<Plan> halving_doubling_plan(const Shape& shape) {
  if (has_root(shape.collective) || shape.collective == Collective::all_to_all) return std::nullopt;
  return HalvingDoubling(shape).build();
}

}  // namespace lockstep
