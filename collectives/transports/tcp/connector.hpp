// Opens connections between ranks, and lets in only those that prove the group's secret.
#pragma once

#include <deque>
#include <vector>

#include "collectives/transports/transport.hpp"
#include "lib/os/socket.hpp"
#include "lib/token.hpp"

namespace lockstep {

class Connector {
 public:
  Connector(std::string secret, int rank, Descriptor listener, Seconds timeout);

  /// Empty if the peer has gone. The peer need not be in a call meanwhile.
  [[nodiscard]] Descriptor dial(Channel channel, const Endpoint& target) const;
  /// Hands over each connection that has proved itself. It never waits, so a silent client holds nobody up.
  void admit(FunctionRef<void(Channel, Descriptor)> on_accept);
  /// Adds the descriptors that turn readable when admit() has work.
  void watch(std::vector<pollfd>& descriptors) const;

 private:
  struct Hello {
    Proof proof{};
    std::int32_t from = 0;
    std::int32_t lane = 0;
  };
  struct Incoming {
    Descriptor socket;
    Hello hello;
    std::size_t received = 0;
  };

  [[nodiscard]] Proof proof_of(const Hello& hello, int to) const;
  /// False while the hello is incomplete.
  bool read_hello(Incoming& incoming, FunctionRef<void(Channel, Descriptor)> on_accept) const;

  std::string secret_;
  int rank_;
  Descriptor listener_;
  Seconds timeout_;
  std::deque<Incoming> incoming_;
};

}  // namespace lockstep
