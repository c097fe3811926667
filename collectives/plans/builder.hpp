// The verbs in which algorithms are written.
#pragma once

#include <utility>
#include <vector>

#include "collectives/plans/plan.hpp"

namespace lockstep {

/// `index` modulo `size`, never negative.
constexpr int wrap(int index, int size) { return (index % size + size) % size; }

constexpr Source own(Place place) { return {Source::local, place}; }
constexpr Range chunk(int index) { return {index, 1}; }

/// One rank's plan, a step at a time. Chunk and rank numbers wrap round, so `rank - 1` is always a rank.
class PlanBuilder {
 public:
  PlanBuilder(const Shape& shape, int chunks, int widest)
      : rank(shape.rank), size(shape.size), plan_{chunks, widest, {}} {}

  /// What `peer` holds at `place`: its next message, or our own values if we are that rank.
  [[nodiscard]] Source from(int peer, Place place) const {
    return wrap(peer, size) == rank ? own(place) : Source{wrap(peer, size), place};
  }

  /// What every rank holds at `place`, in rank order.
  [[nodiscard]] std::vector<Source> from_all(Place place) const;
  /// The other ranks, from the next one on.
  [[nodiscard]] std::vector<int> others() const;

  /// Leaves this rank out of `peers`.
  void send(Range range, Place place, std::vector<int> peers);
  void combine(Range range, Place into, std::vector<Source> sources);
  /// Gives `peer`'s values a place in the output. Nothing to do if they are our own output.
  void receive(Range range, int peer, Place place);

  Plan finish() { return std::move(plan_); }

  const int rank;
  const int size;

 private:
  Plan plan_;
};

}  // namespace lockstep
