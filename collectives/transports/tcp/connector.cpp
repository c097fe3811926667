#include "collectives/transports/tcp/connector.hpp"

#include "lib/fail.hpp"

namespace lockstep {

Connector::Connector(std::string secret, int rank, Descriptor listener, Seconds timeout)
    : secret_(std::move(secret)), rank_(rank), listener_(std::move(listener)), timeout_(timeout) {}

Proof Connector::proof_of(const Hello& hello, int to) const {
  return prove(secret_, static_cast<std::uint64_t>(to), &hello.from, sizeof(Hello) - sizeof(Proof));
}

Descriptor Connector::dial(Channel channel, const Endpoint& target) const {
  Hello hello{.from = rank_, .lane = static_cast<std::int32_t>(channel.lane)};
  hello.proof = proof_of(hello, channel.peer);
  const Deadline deadline(timeout_);
  Descriptor socket = connect_to(target, deadline);
  if (socket && send_fully(socket.get(), &hello, sizeof hello, deadline)) return socket;
  const int reason = errno;
  if (reason == ECONNREFUSED || reason == ECONNRESET || reason == EPIPE) return {};
  blame(channel.peer, reason == ETIMEDOUT ? ErrorCode::timeout : ErrorCode::peer_lost,
        "rank {} cannot reach rank {} at {}: {}", rank_, channel.peer, target.text(), errno_text(reason));
}

bool Connector::read_hello(Incoming& incoming, FunctionRef<void(Channel, Descriptor)> on_accept) const {
  const Hello& hello = incoming.hello;
  const ssize_t got =
      recv(incoming.socket.get(), reinterpret_cast<char*>(&incoming.hello) + incoming.received,
           sizeof hello - incoming.received, 0);
  if (got <= 0) return got == 0 || errno != EAGAIN;
  incoming.received += static_cast<std::size_t>(got);
  if (incoming.received < sizeof hello) return false;
  if (same_proof(hello.proof, proof_of(hello, rank_))) {
    on_accept({hello.from, static_cast<Lane>(hello.lane)}, std::move(incoming.socket));
  }
  return true;
}

void Connector::admit(FunctionRef<void(Channel, Descriptor)> on_accept) {
  // A rank says hello as it connects, so the longest silent connection is the one to drop.
  constexpr std::size_t most_silent = 64;
  for (auto incoming = incoming_.begin(); incoming != incoming_.end();) {
    incoming = read_hello(*incoming, on_accept) ? incoming_.erase(incoming) : incoming + 1;
  }
  for (int i = 0; i < SOMAXCONN; ++i) {
    Incoming incoming{accept_connection(listener_.get())};
    if (!incoming.socket) return;
    if (read_hello(incoming, on_accept)) continue;
    incoming_.push_back(std::move(incoming));
    if (incoming_.size() > most_silent) {
      read_hello(incoming_.front(), on_accept);
      incoming_.pop_front();
    }
  }
}

void Connector::watch(std::vector<pollfd>& descriptors) const {
  descriptors.push_back({listener_.get(), POLLIN, 0});
  for (const Incoming& incoming : incoming_) descriptors.push_back({incoming.socket.get(), POLLIN, 0});
}

}  // namespace lockstep
