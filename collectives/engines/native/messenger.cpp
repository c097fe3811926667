#include "collectives/engines/native/messenger.hpp"

#include <cstring>

#include "lib/fail.hpp"

namespace lockstep {

class Messenger::Exchange final : public Pending {
 public:
  Exchange(Messenger& owner, const Call& call)
      : owner_(owner),
        network_(owner.network_),
        call_(call),
        send_(begin(owner.sends_, call.to, call.count)),
        receive_(begin(owner.receives_, call.from, call.receive_count)),
        deadline_(network_.monitor().timeout()) {
    owner.under_way_.push_back(this);
  }
  ~Exchange() override { std::erase(owner_.under_way_, this); }

  [[nodiscard]] bool is_done() const { return send_.queue == nullptr && receive_.queue == nullptr; }
  [[nodiscard]] Channel awaited() const { return (receive_.queue != nullptr ? receive_ : send_).channel; }
  [[nodiscard]] std::size_t steps() const { return steps_; }

  bool advance() {
    const std::size_t before = steps_;
    if (send_.has_turn() && send_piece()) ++steps_;
    if (receive_.has_turn() && receive_piece()) ++steps_;
    return steps_ != before;
  }

  bool test() override {
    const auto moved = [&] { return owner_.advance_all() || is_done(); };
    if (!moved() && !network_.check(awaited(), moved) && steps_ == steps_at_deadline_ && deadline_.passed()) {
      network_.monitor().timed_out(awaited().peer);
    }
    if (std::exchange(steps_at_deadline_, steps_) != steps_)
      deadline_ = Deadline(network_.monitor().timeout());
    return is_done();
  }

 private:
  struct Half {
    /// Null once it has finished, or if there is none.
    Queue* queue = nullptr;
    std::uint64_t ticket = 0;
    Channel channel{};
    Envelope envelope;
    std::size_t bytes = 0;
    std::size_t moved = 0;
    bool has_begun = false;

    [[nodiscard]] bool has_turn() const { return queue != nullptr && queue->serving == ticket; }
    [[nodiscard]] bool has_more() const { return !has_begun || moved < bytes; }
    void finish() { ++std::exchange(queue, nullptr)->serving; }
  };

  Half begin(std::vector<Queue>& queues, int peer, std::size_t count) const {
    if (peer < 0) return {};
    Queue& queue = queues[static_cast<std::size_t>(peer)];
    const Signature signature{.collective = Collective::send_receive, .type = call_.type, .count = count};
    return {&queue,
            queue.next_ticket++,
            {peer, Lane::direct},
            {{.signature = signature}},
            count * size_of(call_.type)};
  }

  bool send_piece() {
    if (!send_.has_more()) {
      if (!network_.is_flushed(send_.channel)) return false;
      send_.finish();
      return true;
    }
    const iovec piece{const_cast<std::byte*>(call_.in) + send_.moved,
                      std::min(network_.capacity(), send_.bytes - send_.moved)};
    send_.envelope.bytes = piece.iov_len;
    Transport& transport = network_.transport(send_.channel.peer);
    if (!transport.try_send(send_.channel, send_.envelope, {&piece, piece.iov_len == 0 ? 0U : 1U}))
      return false;
    send_.has_begun = true;
    send_.moved += piece.iov_len;
    return true;
  }

  bool receive_piece() {
    const int peer = receive_.channel.peer;
    const std::size_t bytes = std::min(network_.capacity(), receive_.bytes - receive_.moved);
    const Message message = network_.transport(peer).try_receive(receive_.channel, bytes);
    if (!message) return false;
    const Signature& sent = message.envelope->call.signature;
    if (sent != receive_.envelope.call.signature || message.envelope->bytes != bytes) {
      network_.monitor().refuse_message(
          peer,
          fmt::format("rank {} sends {} {} to rank {}, which expects {} {}", peer, sent.count,
                      name_of(sent.type), network_.roster().rank, call_.receive_count, name_of(call_.type)));
    }
    if (bytes != 0) std::memcpy(call_.out + receive_.moved, message.payload, bytes);
    network_.transport(peer).release(receive_.channel);
    receive_.has_begun = true;
    receive_.moved += bytes;
    if (!receive_.has_more()) receive_.finish();
    return true;
  }

  Messenger& owner_;
  PeerNetwork& network_;
  const Call& call_;
  Half send_;
  Half receive_;
  std::size_t steps_ = 0;
  std::size_t steps_at_deadline_ = 0;
  Deadline deadline_;
};

Messenger::Messenger(PeerNetwork& network)
    : network_(network), sends_(network.roster().members.size()), receives_(sends_.size()) {
  under_way_.reserve(1);
  network.set_background([this] { advance_all(); });
}

bool Messenger::advance_all() {
  bool moved = false;
  for (Exchange* exchange : under_way_) moved = exchange->advance() || moved;
  return moved;
}

void Messenger::run(const Call& call) {
  network_.monitor().attend_if_due();
  Exchange exchange(*this, call);
  while (!exchange.is_done()) {
    const std::size_t before = exchange.steps();
    network_.wait(exchange.awaited(), [&] { return exchange.steps() != before || exchange.advance(); });
  }
}

std::unique_ptr<Pending> Messenger::start(const Call& call) {
  return std::make_unique<Exchange>(*this, call);
}

void Messenger::idle() {
  // Short, because a new call may be queued meanwhile, and the other transport does not end the sleep.
  constexpr Seconds nap{0.0005};
  const auto is_done = [](const Exchange* exchange) { return exchange->is_done(); };
  if (under_way_.empty() || std::any_of(under_way_.begin(), under_way_.end(), is_done)) return;
  network_.transport(under_way_.front()->awaited().peer).sleep([&] { return advance_all(); }, nap);
}

}  // namespace lockstep
