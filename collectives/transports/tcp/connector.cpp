#include "collectives/transports/tcp/door.hpp"

#include "lib/fail.hpp"

namespace lockstep {

Door::Door(std::string secret, int rank, Descriptor listener, Seconds timeout)
    : secret_(std::move(secret)), rank_(rank), listener_(std::move(listener)), timeout_(timeout) {}

Proof Door::proof_of(const Hello& hello, int to) const {
  return prove(secret_, static_cast<std::uint64_t>(to), &hello.from, sizeof(Hello) - sizeof(Proof));
}

Descriptor Door::dial(Channel channel, const Endpoint& target) const {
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

bool Door::hear(Caller& caller, FunctionRef<void(Channel, Descriptor)> welcome) const {
  const Hello& hello = caller.hello;
  const ssize_t got = recv(caller.socket.get(), reinterpret_cast<char*>(&caller.hello) + caller.received,
                           sizeof hello - caller.received, 0);
  if (got <= 0) return got == 0 || errno != EAGAIN;
  caller.received += static_cast<std::size_t>(got);
  if (caller.received < sizeof hello) return false;
  if (same_proof(hello.proof, proof_of(hello, rank_))) {
    welcome({hello.from, static_cast<Lane>(hello.lane)}, std::move(caller.socket));
  }
  return true;
}

void Door::admit(FunctionRef<void(Channel, Descriptor)> welcome) {
  // A rank says hello as it connects, so the longest silent caller is the one to drop.
  constexpr std::size_t most_silent = 64;
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    caller = hear(*caller, welcome) ? callers_.erase(caller) : caller + 1;
  }
  for (int i = 0; i < SOMAXCONN; ++i) {
    Caller caller{accept_connection(listener_.get())};
    if (!caller.socket) return;
    if (hear(caller, welcome)) continue;
    callers_.push_back(std::move(caller));
    if (callers_.size() > most_silent) {
      hear(callers_.front(), welcome);
      callers_.pop_front();
    }
  }
}

void Door::watch(std::vector<pollfd>& descriptors) const {
  descriptors.push_back({listener_.get(), POLLIN, 0});
  for (const Caller& caller : callers_) descriptors.push_back({caller.socket.get(), POLLIN, 0});
}

}  // namespace lockstep
