// An algorithm as data: what one rank does to one tile. The executor repeats it over the message.
//
// A tile is cut into chunks. For all_reduce, reduce, broadcast and barrier the plan chooses how many, and
// they lie end to end. For the rest there is one per rank: chunk c is this tile's slice of block c. A
// buffer of a single block (all_gather's input, say) holds only the chunk numbered like its rank.
//
// Each ordered pair of ranks has a channel that keeps order and holds at least one message.
#pragma once

#include <span>
#include <vector>

#include "lib/names.hpp"

namespace lockstep {

enum class Place : std::uint8_t {
  input,    ///< The caller's values. Never written, but in place the output lies over them.
  scratch,  ///< Partial reductions, and blocks on their way elsewhere. Has every chunk, on every rank.
  output,   ///< Finished values, which are only ever copied on. Exists only where the caller has one.
};

/// `count` chunks from `first` on, wrapping round after the plan's last.
struct Range {
  int first = 0;
  int count = 0;
};

struct Source {
  static constexpr int local = -1;
  /// A peer stands for its next message, which has as many chunks as the step and came from `place` there.
  /// A local source has the step's own range.
  int peer = local;
  Place place = Place::input;
};

struct Step {
  enum class Kind : std::uint8_t {
    send,     ///< Copies the range from `place` to each of `peers` in turn, waiting while a channel is full.
    combine,  ///< Waits for all `sources`, reduces them left to right into `place`, then frees their
              ///< messages.
  };
  Kind kind = Kind::send;
  Range range;
  Place place = Place::input;
  std::vector<int> peers;
  std::vector<Source> sources;
};

struct Plan {
  /// The same on every rank.
  int chunks = 1;
  /// No message on any rank has more chunks. The same on every rank, since it sets the size of a tile.
  int widest = 1;
  std::vector<Step> steps;
};

/// All that a plan depends on.
struct Shape {
  Collective collective = Collective::all_reduce;
  int rank = 0;
  int size = 1;
  int root = 0;
  /// Each rank's host, numbered from 0 in order of first appearance. Ranks of a host need not be adjacent.
  std::span<const int> hosts;
};

}  // namespace lockstep
