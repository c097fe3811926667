#pragma once

#include <bit>

#include "collectives/plans/plan.hpp"

namespace lockstep {

/// Any number of ranks, folded onto the corners of a hypercube. The first corners hold two adjacent ranks: a
/// leader, which takes part in the exchanges, and a follower, which hands its input over and waits.
class Hypercube {
 public:
  explicit Hypercube(int ranks)
      : corners_(static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)))), pairs_(ranks - corners_) {}

  [[nodiscard]] int corners() const { return corners_; }
  [[nodiscard]] int corner_of(int rank) const { return rank < 2 * pairs_ ? rank / 2 : rank - pairs_; }
  [[nodiscard]] int leader(int corner) const { return corner < pairs_ ? 2 * corner : corner + pairs_; }
  [[nodiscard]] bool has_follower(int corner) const { return corner < pairs_; }
  [[nodiscard]] bool follows(int rank) const { return leader(corner_of(rank)) != rank; }

  /// Where a leader's values are before the first exchange of a reduction.
  [[nodiscard]] Place folded_at(int corner) const {
    return has_follower(corner) ? Place::scratch : Place::input;
  }

 private:
  int corners_;
  int pairs_;
};

}  // namespace lockstep
