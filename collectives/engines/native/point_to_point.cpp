#include "collectives/engines/native/point_to_point.hpp"

#include <cstring>

#include "lib/fail.hpp"

namespace lockstep {

/// The send or the receive of an exchange, as a link in its queue.
struct PointToPoint::Half {
  [[nodiscard]] bool has_more() const { return !has_begun || moved < bytes; }

  void leave_queue() {
    if (!std::exchange(is_queued, false)) return;
    (previous != nullptr ? previous->next : queue->first) = next;
    (next != nullptr ? next->previous : queue->last) = previous;
  }

  Exchange* exchange = nullptr;
  /// Null if the exchange has no such half.
  Queue* queue = nullptr;
  bool is_queued = false;
  Half* previous = nullptr;
  Half* next = nullptr;
  Channel channel{};
  Envelope envelope;
  std::size_t bytes = 0;
  std::size_t moved = 0;
  bool has_begun = false;
  /// Its queue's steps, when it last moved.
  std::size_t steps_at_end = 0;
};

/// One send_receive call under way: a send, a receive, or both.
class PointToPoint::Exchange final : public Pending {
 public:
  Exchange(PointToPoint& owner, const Call& call) : owner_(owner), network_(owner.network_), call_(call) {
    begin(send_, owner.sends_, call.to, call.count);
    begin(receive_, owner.receives_, call.from, call.receive_count);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override {
    if (is_done()) --owner_.finished_;
    send_.leave_queue();
    receive_.leave_queue();
  }

  [[nodiscard]] bool is_done() const { return !send_.is_queued && !receive_.is_queued; }
  [[nodiscard]] Channel awaited() const { return (receive_.is_queued ? receive_ : send_).channel; }
  /// It changes when this exchange moves, or one that it waits behind.
  [[nodiscard]] std::size_t steps() const {
    const auto of = [](const Half& half) { return half.is_queued ? half.queue->steps : half.steps_at_end; };
    return of(send_) + of(receive_);
  }

  /// Advances the queues that it waits in.
  bool advance() {
    const bool has_sent = send_.is_queued && send_.queue->advance();
    return (receive_.is_queued && receive_.queue->advance()) || has_sent;
  }

  bool move_piece(Half& half) {
    if (!(&half == &send_ ? send_piece() : receive_piece())) return false;
    half.steps_at_end = ++half.queue->steps;
    if (is_done()) ++owner_.finished_;
    if (!half.is_queued && half.next != nullptr) owner_.is_streaming_ = true;
    return true;
  }

  bool test() override {
    const auto moved = [&] { return is_done() || advance(); };
    if (moved() || network_.check(awaited(), moved)) return is_done();
    if (!deadline_ || steps_at_deadline_ != steps()) {
      steps_at_deadline_ = steps();
      deadline_.emplace(network_.monitor().timeout());
    }
    if (deadline_->passed()) network_.monitor().timed_out(awaited().peer);
    return false;
  }

 private:
  void begin(Half& half, std::vector<Queue>& queues, int peer, std::size_t count) {
    if (peer < 0) return;
    Queue& queue = queues[static_cast<std::size_t>(peer)];
    const Signature signature{.collective = Collective::send_receive, .type = call_.type, .count = count};
    half = {.exchange = this,
            .queue = &queue,
            .is_queued = true,
            .previous = queue.last,
            .channel = {peer, Lane::direct},
            .envelope = {{.signature = signature}},
            .bytes = count * size_of(call_.type)};
    (queue.last != nullptr ? queue.last->next : queue.first) = &half;
    queue.last = &half;
    if (!std::exchange(queue.is_listed, true)) owner_.listed_.push_back(&queue);
  }

  bool send_piece() {
    if (!send_.has_more()) {
      if (!network_.is_flushed(send_.channel)) return false;
      send_.leave_queue();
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
    if (!send_.has_more() && network_.is_flushed(send_.channel)) send_.leave_queue();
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
                      name_of(sent.type), network_.peers().rank, call_.receive_count, name_of(call_.type)));
    }
    if (bytes != 0) std::memcpy(call_.out + receive_.moved, message.payload, bytes);
    network_.transport(peer).release(receive_.channel);
    receive_.has_begun = true;
    receive_.moved += bytes;
    if (!receive_.has_more()) receive_.leave_queue();
    return true;
  }

  PointToPoint& owner_;
  PeerNetwork& network_;
  const Call& call_;
  Half send_;
  Half receive_;
  std::size_t steps_at_deadline_ = 0;
  /// From the last test that found it stuck in a new place.
  std::optional<Deadline> deadline_;
};

bool PointToPoint::Queue::advance() { return first != nullptr && first->exchange->move_piece(*first); }

PointToPoint::PointToPoint(PeerNetwork& network)
    : network_(network), sends_(network.peers().members.size()), receives_(sends_.size()) {
  listed_.reserve(2 * sends_.size());
  network.set_background([this] { advance_all(); });
}

bool PointToPoint::advance_all() {
  bool moved = false;
  for (Queue* queue : listed_) moved = queue->advance() || moved;
  std::erase_if(listed_, [](Queue* queue) {
    queue->is_listed = queue->first != nullptr;
    return !queue->is_listed;
  });
  return moved;
}

void PointToPoint::run(const Call& call) {
  network_.monitor().handle_notices_if_due();
  Exchange exchange(*this, call);
  while (!exchange.is_done()) {
    const std::size_t before = exchange.steps();
    network_.wait(exchange.awaited(), [&] { return exchange.steps() != before || exchange.advance(); });
  }
}

std::unique_ptr<Pending> PointToPoint::start(const Call& call) {
  return std::make_unique<Exchange>(*this, call);
}

void PointToPoint::idle() {
  // Short, because a new call may be queued meanwhile, and the other transport does not end the sleep.
  constexpr Seconds nap{0.0005};
  if (finished_ != 0 || advance_all() || listed_.empty()) return;
  const auto moved = [&] { return advance_all(); };
  // A channel holds few messages, so in a long stream of them a sleep for each would cost the most.
  if (std::exchange(is_streaming_, false) && network_.spin_and_yield(moved)) return;
  network_.transport(listed_.front()->first->channel.peer).sleep(moved, nap);
}

}  // namespace lockstep
