#pragma once

#include <list>

#include "collectives/engines/engine.hpp"
#include "collectives/network/network.hpp"

namespace lockstep {

/// Send and receive. Any number may be under way, and they advance during every wait on the network.
///
/// A peer's messages arrive in order, in pieces. Each goes to the earliest receive that asks for its tag,
/// from that peer or from any. One that no receive asks for yet is set aside, if a receive waits behind it.
class PointToPoint {
 public:
  explicit PointToPoint(PeerNetwork& network);

  void run(const Call& call);
  std::unique_ptr<Pending> start(const Call& call);
  void idle();

 private:
  class Exchange;
  struct Half;
  /// The sends to one peer, the receives from one, or the receives from any, in the order in which they were
  /// made. A receive moves to the front of its sender's queue when its message begins.
  struct Queue {
    Half* first = nullptr;
    Half* last = nullptr;
    /// How often it has moved. Until that stands still, none that waits in it times out.
    std::size_t steps = 0;
    bool is_listed = false;
  };
  /// A message that came before its receive, or as much of it as has come.
  struct EarlyMessage {
    int sender;
    Signature signature;
    std::vector<std::byte> bytes;
  };

  void enqueue(Half& half, Queue& queue, bool at_front);
  /// Each moves one piece, from each sender if there are several, and says whether it could.
  bool advance(Queue& queue);
  bool advance_all();
  bool send_piece(Half& send);
  bool receive_piece(int sender);
  /// Finds the place for a message whose first piece has come.
  void route(int sender, const Signature& signature);
  void bind(Half& receive, int sender, const Signature& signature);
  void take_early_message(Half& receive);
  void note_step(Half& half, bool is_last);

  PeerNetwork& network_;
  std::vector<Queue> sends_;
  std::vector<Queue> receives_;
  Queue receives_from_any_;
  /// Every queue that is not empty, and some that have just become so.
  std::vector<Queue*> listed_;
  std::list<EarlyMessage> early_;
  /// For each sender, its early message that is still arriving, if there is one.
  std::vector<EarlyMessage*> arriving_;
  std::uint64_t halves_made_ = 0;
  /// The exchanges that have finished, and that their callers have yet to see.
  std::size_t finished_ = 0;
  /// Whether one has finished with another behind it, since the last idle().
  bool is_streaming_ = false;
};

}  // namespace lockstep
