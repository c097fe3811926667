#include "collectives/engines/native/point_to_point.hpp"

#include <algorithm>

#include "lib/fail.hpp"
#include "lib/interrupt.hpp"

namespace lockstep {
namespace {

/// A message has no root, so its tag travels in that field.
int tag_of(const Signature& message) { return message.root; }
std::size_t bytes_of(const Signature& message) { return message.count * size_of(message.type); }

}  // namespace

/// The send or the receive of an exchange, as a link in its queue.
struct PointToPoint::Half {
  [[nodiscard]] std::size_t bytes_left() const { return bytes_of(signature) - moved; }
  [[nodiscard]] Channel channel() const { return {peer, Lane::direct}; }

  void leave_queue() {
    if (!std::exchange(is_queued, false)) return;
    (previous != nullptr ? previous->next : queue->first) = next;
    (next != nullptr ? next->previous : queue->last) = previous;
  }

  Exchange* exchange = nullptr;
  bool is_send = false;
  /// `any_rank` for a receive from any, until its message begins.
  int peer = -1;
  Signature signature;
  /// Tells which of two receives was made first.
  std::uint64_t number = 0;

  Queue* queue = nullptr;
  bool is_queued = false;
  Half* previous = nullptr;
  Half* next = nullptr;

  bool has_begun = false;
  std::size_t moved = 0;
  /// Its queue's steps, when it last moved.
  std::size_t steps_at_end = 0;
};

/// One send_receive call under way: a send, a receive, or both.
class PointToPoint::Exchange final : public Pending {
 public:
  Exchange(PointToPoint& owner, const Call& call) : owner_(owner), network_(owner.network_), call_(call) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override {
    if (is_done()) --owner_.finished_;
    send_.leave_queue();
    receive_.leave_queue();
  }

  /// Apart from the constructor, so that the destructor runs if this throws.
  void begin() {
    if (call_.to >= 0) {
      send_ = make_half(true, call_.to, call_.count);
      owner_.enqueue(send_, owner_.sends_[call_.to], false);
    }
    if (call_.from == -1) return;
    receive_ = make_half(false, call_.from, call_.receive_count);
    owner_.enqueue(receive_, awaits_any() ? owner_.receives_from_any_ : owner_.receives_[call_.from], false);
    owner_.take_early_message(receive_);
  }

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] bool is_done() const { return !send_.is_queued && !receive_.is_queued; }
  [[nodiscard]] bool awaits_any() const { return receive_.peer == any_rank; }
  [[nodiscard]] Channel awaited() const { return (receive_.is_queued ? receive_ : send_).channel(); }
  /// It changes when this exchange moves, or one that it waits behind.
  [[nodiscard]] std::size_t steps() const {
    const auto of = [](const Half& half) { return half.is_queued ? half.queue->steps : half.steps_at_end; };
    return of(send_) + of(receive_);
  }

  /// Advances the queues that it waits in.
  bool advance() {
    const bool has_sent = send_.is_queued && owner_.advance(*send_.queue);
    return (receive_.is_queued && owner_.advance(*receive_.queue)) || has_sent;
  }

  bool test() override {
    const auto moved = [&] { return is_done() || advance(); };
    if (moved() || (awaits_any() ? network_.check_any(moved) : network_.check(awaited(), moved)))
      return is_done();
    if (!deadline_ || steps_at_deadline_ != steps()) {
      steps_at_deadline_ = steps();
      deadline_.emplace(network_.monitor().timeout());
    }
    if (!deadline_->passed()) return false;
    if (!awaits_any()) network_.monitor().timed_out(awaited().peer);
    fail(ErrorCode::timeout, "no rank sent rank {} a message with tag {} within {:g} s",
         network_.peers().rank, call_.tag, deadline_->seconds());
  }

 private:
  Half make_half(bool is_send, int peer, std::size_t count) {
    return {.exchange = this,
            .is_send = is_send,
            .peer = peer,
            .signature = {.collective = Collective::send_receive,
                          .type = call_.type,
                          .root = call_.tag,
                          .count = count},
            .number = ++owner_.halves_made_};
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

PointToPoint::PointToPoint(PeerNetwork& network)
    : network_(network),
      sends_(network.peers().members.size()),
      receives_(sends_.size()),
      arriving_(sends_.size()) {
  listed_.reserve(2 * sends_.size() + 1);
  network.set_background([this] { advance_all(); });
}

void PointToPoint::enqueue(Half& half, Queue& queue, bool at_front) {
  half.leave_queue();
  half.queue = &queue;
  half.is_queued = true;
  half.previous = at_front ? nullptr : queue.last;
  half.next = at_front ? queue.first : nullptr;
  (half.previous != nullptr ? half.previous->next : queue.first) = &half;
  (half.next != nullptr ? half.next->previous : queue.last) = &half;
  if (!std::exchange(queue.is_listed, true)) listed_.push_back(&queue);
}

bool PointToPoint::advance(Queue& queue) {
  if (queue.first == nullptr) return false;
  if (queue.first->is_send) return send_piece(*queue.first);
  if (queue.first->peer != any_rank) return receive_piece(queue.first->peer);
  bool moved = false;
  for (int sender = 0; sender < network_.peers().size() && queue.first != nullptr; ++sender) {
    if (sender != network_.peers().rank) moved = receive_piece(sender) || moved;
  }
  return moved;
}

bool PointToPoint::advance_all() {
  bool moved = false;
  // By index, since a receive from any rank lists its sender's queue.
  for (std::size_t next = 0; next < listed_.size();) moved = advance(*listed_[next++]) || moved;
  std::erase_if(listed_, [](Queue* queue) {
    queue->is_listed = queue->first != nullptr;
    return !queue->is_listed;
  });
  return moved;
}

void PointToPoint::note_step(Half& half, bool is_last) {
  half.steps_at_end = ++half.queue->steps;
  if (!is_last) return;
  half.leave_queue();
  if (half.exchange->is_done()) ++finished_;
  if (half.next != nullptr) is_streaming_ = true;
}

bool PointToPoint::send_piece(Half& send) {
  const Channel channel = send.channel();
  if (send.has_begun && send.bytes_left() == 0) {
    if (!network_.is_flushed(channel)) return false;
    note_step(send, true);
    return true;
  }
  const iovec piece{const_cast<std::byte*>(send.exchange->call().in) + send.moved,
                    std::min(network_.capacity(), send.bytes_left())};
  const Envelope envelope{.call = {.signature = send.signature}, .bytes = piece.iov_len};
  if (!network_.transport(send.peer).try_send(channel, envelope, {&piece, piece.iov_len == 0 ? 0U : 1U}))
    return false;
  send.has_begun = true;
  send.moved += piece.iov_len;
  note_step(send, send.bytes_left() == 0 && network_.is_flushed(channel));
  return true;
}

bool PointToPoint::receive_piece(int sender) {
  const Channel channel{sender, Lane::direct};
  Transport& transport = network_.transport(sender);
  Queue& queue = receives_[sender];
  EarlyMessage*& early = arriving_[sender];
  const auto begun = [&] { return queue.first != nullptr && queue.first->has_begun ? queue.first : nullptr; };
  if (begun() == nullptr && early == nullptr) {
    // Asking for no bytes gives the envelope alone.
    const Message next = transport.try_receive(channel, 0);
    if (!next) return false;
    route(sender, next.envelope->call.signature);
  }

  Half* const receive = begun();
  const std::size_t left =
      receive != nullptr ? receive->bytes_left() : bytes_of(early->signature) - early->bytes.size();
  const std::size_t bytes = std::min(network_.capacity(), left);
  const Message piece = transport.try_receive(channel, bytes);
  if (!piece) return false;
  if (piece.envelope->bytes != bytes)
    network_.monitor().refuse_message(sender, fmt::format("a message from rank {} is damaged", sender));
  if (receive != nullptr) {
    std::copy_n(piece.payload, bytes, receive->exchange->call().out + receive->moved);
    receive->moved += bytes;
    note_step(*receive, bytes == left);
  } else {
    early->bytes.insert(early->bytes.end(), piece.payload, piece.payload + bytes);
    ++queue.steps;
    if (bytes == left) early = nullptr;
  }
  transport.release(channel);
  return true;
}

void PointToPoint::route(int sender, const Signature& signature) {
  Half* earliest = nullptr;
  for (const Queue* queue : {&receives_[sender], &receives_from_any_}) {
    Half* receive = queue->first;
    while (receive != nullptr && tag_of(receive->signature) != tag_of(signature)) receive = receive->next;
    if (receive != nullptr && (earliest == nullptr || receive->number < earliest->number)) earliest = receive;
  }
  if (earliest != nullptr) return bind(*earliest, sender, signature);
  arriving_[sender] = &early_.emplace_back(EarlyMessage{sender, signature});
}

void PointToPoint::bind(Half& receive, int sender, const Signature& signature) {
  if (signature != receive.signature) {
    network_.monitor().refuse_message(
        sender, fmt::format("rank {} sends {} {} to rank {}, which expects {} {}", sender, signature.count,
                            name_of(signature.type), network_.peers().rank, receive.signature.count,
                            name_of(receive.signature.type)));
  }
  if (int* const found = receive.exchange->call().sender) *found = sender;
  receive.peer = sender;
  receive.has_begun = true;
  enqueue(receive, receives_[sender], true);
}

void PointToPoint::take_early_message(Half& receive) {
  const auto early = std::find_if(early_.begin(), early_.end(), [&](const EarlyMessage& message) {
    return tag_of(message.signature) == tag_of(receive.signature) &&
           (receive.peer == any_rank || receive.peer == message.sender);
  });
  if (early == early_.end()) return;
  bind(receive, early->sender, early->signature);
  std::copy(early->bytes.begin(), early->bytes.end(), receive.exchange->call().out);
  receive.moved = early->bytes.size();
  const bool is_arriving = arriving_[early->sender] == &*early;
  if (is_arriving) arriving_[early->sender] = nullptr;
  early_.erase(early);
  note_step(receive, !is_arriving);
}

void PointToPoint::run(const Call& call) {
  network_.monitor().handle_notices_if_due();
  Exchange exchange(*this, call);
  exchange.begin();
  while (exchange.awaits_any() && !exchange.test()) {
    throw_if_interrupted();
    idle();
  }
  while (!exchange.is_done()) {
    const std::size_t before = exchange.steps();
    network_.wait(exchange.awaited(), [&] { return exchange.steps() != before || exchange.advance(); });
  }
}

std::unique_ptr<Pending> PointToPoint::start(const Call& call) {
  auto exchange = std::make_unique<Exchange>(*this, call);
  exchange->begin();
  return exchange;
}

void PointToPoint::idle() {
  // Short, because a new call may be queued meanwhile, and the other transport does not end the sleep.
  constexpr Seconds nap{0.0005};
  if (finished_ != 0 || advance_all() || listed_.empty()) return;
  const auto moved = [&] { return advance_all(); };
  // A channel holds few messages, so in a long stream of them a sleep for each would cost the most.
  if (std::exchange(is_streaming_, false) && network_.spin_and_yield(moved)) return;
  const int peer = listed_.front()->first->peer;
  const int neighbour = (network_.peers().rank + 1) % network_.peers().size();
  network_.transport(peer == any_rank ? neighbour : peer).sleep(moved, nap);
}

}  // namespace lockstep
