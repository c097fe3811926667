#pragma once

#include "collectives/engines/engine.hpp"
#include "collectives/transports/network.hpp"

namespace lockstep {

/// Send and receive. Any number may be under way, and they advance during every wait on the network.
class Messenger {
 public:
  explicit Messenger(PeerNetwork& network);

  void run(const Call& call);
  std::unique_ptr<Pending> start(const Call& call);
  void idle();

 private:
  class Exchange;
  /// Those with one peer in one direction take turns, in the order in which they were made.
  struct Queue {
    std::uint64_t next_ticket = 0;
    std::uint64_t serving = 0;
  };

  /// True if any moved.
  bool advance_all();

  PeerNetwork& network_;
  std::vector<Queue> sends_;
  std::vector<Queue> receives_;
  std::vector<Exchange*> under_way_;
};

}  // namespace lockstep
