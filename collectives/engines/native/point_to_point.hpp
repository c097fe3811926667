#pragma once

#include "collectives/engines/engine.hpp"
#include "collectives/network/network.hpp"

namespace lockstep {

/// Send and receive. Any number may be under way, and they advance during every wait on the network.
class PointToPoint {
 public:
  explicit PointToPoint(PeerNetwork& network);

  void run(const Call& call);
  std::unique_ptr<Pending> start(const Call& call);
  void idle();

 private:
  class Exchange;
  struct Half;
  /// Those with one peer in one direction take turns, in the order in which they were made.
  struct Queue {
    /// Moves a piece of the first. True if it could.
    bool advance();

    Half* first = nullptr;
    Half* last = nullptr;
    /// How often it has moved. Until that stands still, none that waits in it times out.
    std::size_t steps = 0;
    bool is_listed = false;
  };

  /// True if any moved.
  bool advance_all();

  PeerNetwork& network_;
  std::vector<Queue> sends_;
  std::vector<Queue> receives_;
  /// Every queue that is not empty, and some that have just become so.
  std::vector<Queue*> listed_;
  /// The exchanges that have finished, and that their callers have yet to see.
  std::size_t finished_ = 0;
  /// Whether one has finished with another behind it, since the last idle().
  bool is_streaming_ = false;
};

}  // namespace lockstep
