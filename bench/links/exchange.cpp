#include "bench/links/exchange.hpp"

#include <bit>

#include "bench/timing/statistics.hpp"
#include "collectives/communicator/access.hpp"
#include "collectives/communicator/environment.hpp"
#include "collectives/training/comm_stream.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "lib/text.hpp"

namespace lockstep::links {
namespace {

constexpr int round_trips = 15;
constexpr int most_repeats = 8;
constexpr Seconds time_for_repeats{0.1};
/// No warm-up and no scheduler accounts for this much, so such a message is not repeated.
constexpr Seconds long_enough{2};
constexpr Seconds least_time_to_start{10};
/// More than the waits of one exchange, each of which has a watchdog.
constexpr int most_waits = 128;

/// A message, which is on the GPU if the method has one. It is written and checked on the host.
class MessageBuffer {
 public:
  MessageBuffer(Communicator& comm, std::size_t bytes) : words_(bytes / sizeof(std::uint64_t)) {
    try {
      if (comm.device()) on_device_ = device::Allocation(comm_stream_.emplace(comm).gpu(), bytes);
    } catch (const Error& error) {
      // A build without our CUDA module leaves the copies to the method.
      if (error.code() != ErrorCode::unsupported) throw;
    }
  }

  [[nodiscard]] std::size_t bytes() const { return words_.size() * sizeof(std::uint64_t); }
  Buffer buffer() {
    return comm_stream_ ? on_device_.buffer() : Buffer(words_.data(), bytes(), DataType::uint8);
  }

  void write(std::uint64_t seed) {
    for (std::uint64_t& word : words_) word = mix(seed++);
    if (comm_stream_) comm_stream_->stream().transfer(on_device_.data(), words_.data(), bytes());
  }

  std::int64_t count_wrong_bytes(std::uint64_t seed) {
    if (comm_stream_) comm_stream_->stream().transfer(words_.data(), on_device_.data(), bytes());
    std::int64_t wrong = 0;
    for (const std::uint64_t word : words_) {
      for (std::uint64_t bits = word ^ mix(seed++); bits != 0; bits >>= 8)
        wrong += (bits & 0xff) != 0 ? 1 : 0;
    }
    return wrong;
  }

 private:
  std::vector<std::uint64_t> words_;
  std::optional<CommStream> comm_stream_;
  device::Allocation on_device_;
};

/// One host's side of measuring a pair. Each pair has a communicator of its own, so that its failure poisons
/// no other.
class Exchange {
 public:
  Exchange(Membership pair, const Options& options, std::size_t bytes, Watchdog& watchdog)
      : pair_(std::move(pair)),
        timeout_(options.timeout.value_or(default_timeout)),
        watchdog_(watchdog),
        comm_(detail::Access::create(pair_, options)),
        bytes_(bytes),
        ack_(comm_, sizeof(std::uint64_t)) {}

  /// Fills `result` as it goes, so that wrong bytes count even if it then throws.
  void run(ExchangeResult& result) {
    result.latency_us = latency_us();
    for (const int sender : {0, 1}) sender == pair_.rank ? send_all(result) : receive_all(result);
    // Some libraries fail a call if the peer closes before it returns.
    publish("done", 0);
    await_peer("done");
  }

 private:
  void send(MessageBuffer& message) {
    watchdog_.set_position("send");
    comm_.send(message.buffer(), 1 - pair_.rank);
  }
  void receive(MessageBuffer& message) {
    watchdog_.set_position("receive");
    comm_.receive(message.buffer(), 1 - pair_.rank);
  }

  [[nodiscard]] std::string key(std::string_view name, int rank) const {
    return fmt::format("{}links/{}/{}", pair_.prefix, name, rank);
  }
  void publish(std::string_view name, int value) const {
    pair_.store->set(key(name, pair_.rank), std::to_string(value));
  }
  std::int64_t await_peer(std::string_view name) {
    watchdog_.set_position("the store");
    const auto value = pair_.store->wait(key(name, 1 - pair_.rank), timeout_);
    if (!value) fail(ErrorCode::timeout, "its peer did not go on within {:g} s", timeout_.count());
    return to_integer(*value).value_or(0);
  }

  /// No two messages are alike, so one that is stale or never written shows.
  [[nodiscard]] std::uint64_t seed(int sender, int repeat) const {
    return fold(digest(pair_.prefix.data(), pair_.prefix.size()), sender, repeat);
  }

  double latency_us() {
    std::vector<double> halves;
    for (int trip = 0; trip < round_trips; ++trip) {
      const Clock::time_point start = Clock::now();
      for (const int sender : {0, 1}) sender == pair_.rank ? send(ack_) : receive(ack_);
      halves.push_back(seconds_since(start) * 1e6 / 2);
    }
    return bench::median(halves);
  }

  /// Each direction begins with one message, after which its sender says how to go on.
  [[nodiscard]] std::size_t first_size() const { return bytes_ > 0 ? bytes_ : first_message_bytes; }

  // A time runs until the receiver answers, so no buffer on the way can make a link look faster.
  Seconds time_send(MessageBuffer& message, int repeat, ExchangeResult& result) {
    message.write(seed(pair_.rank, repeat));
    receive(ack_);
    const Clock::time_point start = Clock::now();
    send(message);
    receive(ack_);
    const Seconds time = Clock::now() - start;
    result.bandwidth = std::max(result.bandwidth, static_cast<double>(message.bytes()) / time.count() / 1e9);
    return time;
  }

  void send_all(ExchangeResult& result) {
    std::optional<MessageBuffer> message(std::in_place, comm_, first_size());
    const Seconds time = time_send(*message, 0, result);
    result.bytes = first_size();
    int repeats = 0;
    if (time < long_enough) {
      if (bytes_ == 0) result.bytes = filling_size(first_size(), time.count(), 2e-6 * result.latency_us);
      const Seconds longest = time * (result.bytes / first_size());
      repeats = static_cast<int>(std::clamp<double>(time_for_repeats / longest, 2, most_repeats));
    }
    publish("bytes", static_cast<int>(result.bytes));
    publish("repeats", repeats);
    if (result.bytes != message->bytes()) message.emplace(comm_, result.bytes);
    for (int repeat = 1; repeat <= repeats; ++repeat) time_send(*message, repeat, result);
  }

  void receive_all(ExchangeResult& result) {
    std::optional<MessageBuffer> message(std::in_place, comm_, first_size());
    for (int repeat = 0, repeats = 0; repeat <= repeats; ++repeat) {
      send(ack_);
      receive(*message);
      send(ack_);
      result.wrong_bytes += message->count_wrong_bytes(seed(1 - pair_.rank, repeat));
      if (repeat > 0) continue;
      const auto bytes = static_cast<std::size_t>(await_peer("bytes"));
      repeats = static_cast<int>(await_peer("repeats"));
      if (bytes != message->bytes()) message.emplace(comm_, bytes);
    }
  }

  Membership pair_;
  Seconds timeout_;
  Watchdog& watchdog_;
  Communicator comm_;
  /// Zero lets each sender choose.
  std::size_t bytes_;
  MessageBuffer ack_;
};

ExchangeResult exchange_with_peer(const Membership& pair, const Options& options, std::size_t bytes,
                                  Watchdog& watchdog) {
  ExchangeResult result;
  watchdog.set_position("connect");
  std::optional<Exchange> exchange;
  try {
    exchange.emplace(pair, options, bytes, watchdog).run(result);
  } catch (const Error& error) {
    // A method that cannot send at all is no host's fault. One that does not load on this host is.
    if (exchange && error.code() == ErrorCode::unsupported) {
      reply<LinksTask>(CannotSend{error.what()});
      throw;
    }
    result.error = error.what();
    result.blames_peer = error.peer() >= 0;
  }
  watchdog.set_position("close");
  return result;
}

}  // namespace

std::size_t filling_size(std::size_t bytes, double seconds, double round_trip_seconds) {
  constexpr double most_bytes = 256 << 20;
  // Noise can put the message's time below a round trip's.
  const double seconds_in_flight = std::max(seconds - round_trip_seconds, seconds / 4);
  const double wanted = 20 * round_trip_seconds * static_cast<double>(bytes) / seconds_in_flight;
  return std::max(bytes, std::bit_ceil(static_cast<std::size_t>(std::min(wanted, most_bytes))));
}

std::string turn_key(int turn) { return fmt::format("turn/{}", turn); }

void links_worker(const LinksTask& task) {
  Options options = detail::with_environment({});
  if (task.gpu >= 0) options.device = task.gpu;
  const Membership job = detail::membership_from_environment(options);
  if (!job.store) refuse("this worker needs `lockstep links` to start it");
  // Connecting is two waits.
  const Seconds longest_wait = options.timeout.value_or(default_timeout) + watchdog_timeout();
  Watchdog watchdog(longest_wait);
  reply<LinksTask>(Ready{});
  for (int turn = 0;; ++turn) {
    watchdog.disarm();
    const Seconds span = turn == 0 ? std::max(longest_wait, least_time_to_start) : longest_wait * most_waits;
    const auto encoded = job.store->wait(turn_key(turn), span);
    if (!encoded) {
      reply<LinksTask>(GaveUpWaiting{});
      fail(ErrorCode::timeout, "the other hosts were not ready within {:g} s", span.count());
    }
    const auto peers = launch::decode<std::vector<int>>(*encoded);
    if (peers.empty()) return;
    const int peer = peers.at(job.rank);
    if (peer < 0) continue;
    const Membership pair{job.rank < peer ? 0 : 1, 2, job.store,
                          fmt::format("pair/{}/{}/", turn, std::min(job.rank, peer))};
    reply<LinksTask>(exchange_with_peer(pair, options, task.bytes, watchdog));
  }
}

}  // namespace lockstep::links
