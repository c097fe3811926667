// Proves plans by running all ranks together on symbols instead of numbers. Only the tests use it.
//
// A rank blocks on one thing at a time and every channel has one writer and one reader, so all schedules give
// the same values and the same deadlocks. One schedule therefore proves them all, and a run with channels of
// one message proves all larger ones.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "collectives/plans/algorithms/algorithms.hpp"

namespace lockstep::verifier {

/// A Shape without the rank.
struct World {
  Collective collective = Collective::all_reduce;
  int size = 1;
  int root = 0;
  std::vector<int> hosts;
};

enum class Flaw : std::uint8_t {
  malformed,      ///< A step that names no real rank, chunk or buffer, or plans that differ in their tile.
  too_wide,       ///< A message of more than `widest` chunks.
  wrong_stage,    ///< A finished value reduced or finished again, or a reduction where there is none.
  mismatch,       ///< Sender and receiver disagree on a message's place or chunks.
  uninitialised,  ///< A read of something that this tile has not written.
  overwritten,    ///< A read of input that, in place, the output has replaced.
  deadlock,
  left_over,      ///< A message that its tile never takes.
  wrong_result,   ///< An output that is missing, or does not hold each of its inputs exactly once.
  order_differs,  ///< Two ranks reduce the same inputs in different orders.
};

struct Refutation : std::runtime_error {
  Refutation(Flaw kind, const std::string& where) : std::runtime_error(where), flaw(kind) {}
  Flaw flaw;
};

struct Proof {
  /// The longest chain of messages in one tile, each sent after the one before it arrived.
  int rounds = 0;
};

/// Every rank's.
std::vector<Plan> plans_of(const Algorithm& algorithm, const World& world);

/// Holds in place and out of place, for any number of tiles. Throws a Refutation that names rank and step.
Proof prove(const World& world, const std::vector<Plan>& plans);

}  // namespace lockstep::verifier
