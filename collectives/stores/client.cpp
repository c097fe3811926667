// A client of a served store. Each call has a connection to itself, so a long wait holds up no other thread.
#include <mutex>
#include <thread>
#include <vector>

#include "collectives/stores/closable.hpp"
#include "collectives/stores/etcd.hpp"
#include "collectives/stores/log.hpp"
#include "collectives/stores/protocol.hpp"
#include "collectives/stores/scoped_store.hpp"
#include "lib/os/fork.hpp"
#include "lib/os/socket.hpp"

namespace lockstep {
namespace {

using namespace store_protocol;

LogEntries entries_of(const std::optional<std::string>& reply) {
  LogEntries entries;
  for (std::string_view rest = reply ? *reply : std::string_view(); rest.size() >= sizeof(std::uint32_t);) {
    entries.emplace_back(rest.substr(sizeof(std::uint32_t), decode<std::uint32_t>(rest)));
    rest.remove_prefix(sizeof(std::uint32_t) + entries.back().size());
  }
  return entries;
}

/// Moves the channel on until `is_done`, which reads from it, or until a fault. False if the deadline passes.
bool drive(SecureChannel& channel, const Deadline& deadline, FunctionRef<bool()> is_done) {
  while (true) {
    channel.flush();
    if (is_done() || channel.fault() != SecureChannel::Fault::none) return true;
    const pollfd awaited = channel.descriptor();
    if (!wait_until_ready(awaited.fd, awaited.events, deadline)) return false;
  }
}

class RemoteStore final : public ClosableStore, public LogStore, public KeyEraser {
 public:
  RemoteStore(std::string address, std::string token, Duration timeout)
      : address_(std::move(address)),
        endpoint_(address_.starts_with('@') ? std::nullopt : std::optional(Endpoint::parse(address_))),
        token_(std::move(token)),
        timeout_(bounded(timeout)) {}

  void await_server() { idle_.push_back(open(/*first=*/true)); }

  /// Once. On false, `reason` says why.
  bool try_server(const Deadline& deadline, std::string& reason) {
    Descriptor socket = dial(deadline);
    if (!socket) reason = errno_text(errno);
    std::optional<SecureChannel> channel =
        socket ? shake_hands(std::move(socket), deadline, reason) : std::nullopt;
    if (channel) idle_.push_back(std::move(*channel));
    return channel.has_value();
  }

  void set(const std::string& key, const std::string& value) override {
    call(Verb::set, key, {}, value, Seconds(0));
  }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    // The server's clock goes on while this process is stopped.
    for (const Deadline deadline(bounded(timeout));;) {
      std::optional<std::string> value = call(Verb::wait, key, {}, {}, deadline.left());
      if (value || deadline.passed()) return value;
    }
  }
  void erase(const std::string& key) override { call(Verb::erase, key, {}, {}, Seconds(0)); }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    return call(Verb::compare_and_swap, key, expected, desired, Seconds(0)).value_or("");
  }
  LogEntries append(const std::string& name, std::size_t from, const std::string& value) override {
    return entries_of(call(Verb::append_to_log, name, bytes_of(LogPlace{from}), value, Seconds(0)));
  }
  LogEntries read(const std::string& name, std::size_t from, Seconds span) override {
    return entries_of(call(Verb::read_log, name, bytes_of(LogPlace{from}), {}, bounded(span)));
  }
  [[nodiscard]] std::string address() const override { return address_; }

  void close(const Deadline& /*deadline*/) noexcept override {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    idle_.clear();
  }

 private:
  [[nodiscard]] Descriptor dial(const Deadline& deadline) const {
    return endpoint_ ? connect_to(*endpoint_, deadline) : connect_locally(address_.substr(1));
  }

  std::optional<std::string> call(Verb verb, std::string_view key, std::string_view expected,
                                  std::string_view value, Seconds wait) {
    const RequestHeader header{verb, checked_length(key), checked_length(expected), checked_length(value),
                               wait.count()};
    std::string request(bytes_of(header));
    request.append(key).append(expected).append(value);

    SecureChannel channel = borrow();
    channel.send(request);
    std::optional<std::string> reply;
    if (!drive(channel, Deadline(timeout_ + wait), [&] { return (reply = channel.receive()).has_value(); }))
      fail_silent();
    if (!reply) fail_lost(channel.trouble());

    const std::lock_guard lock(mutex_);
    if (!is_closed_) idle_.push_back(std::move(channel));
    return reply->starts_with(found) ? std::optional(reply->substr(1)) : std::nullopt;
  }

  SecureChannel borrow() {
    std::unique_lock lock(mutex_);
    // A forked child has none of its parent's connections.
    if (!std::exchange(connected_in_, {}).is_current()) idle_.clear();
    if (idle_.empty()) {
      lock.unlock();
      return open(/*first=*/false);
    }
    SecureChannel channel = std::move(idle_.back());
    idle_.pop_back();
    return channel;
  }

  /// At first the store may not be up yet. Later, nobody at the address means that it has gone.
  SecureChannel open(bool first) {
    const Deadline deadline(timeout_);
    for (Seconds pause{0.001};; pause = std::min(2 * pause, Seconds(0.1))) {
      std::string reason;
      if (Descriptor socket = dial(deadline)) {
        if (auto channel = shake_hands(std::move(socket), deadline, reason)) return std::move(*channel);
      } else {
        if (!first && errno == ETIMEDOUT) fail_silent();
        reason = errno_text(errno);
        if (!first) fail_lost(reason);
      }
      if (deadline.passed()) {
        fail(ErrorCode::timeout, "no store answered at {} within {:g} s: {}", address_, timeout_.count(),
             reason);
      }
      std::this_thread::sleep_for(std::min(pause, deadline.left()));
    }
  }

  /// Nothing if the connection broke, as it does when a crowded server drops it, and then `reason` says how.
  std::optional<SecureChannel> shake_hands(Descriptor socket, const Deadline& deadline, std::string& reason) {
    using Fault = SecureChannel::Fault;
    SecureChannel channel = open_channel(std::move(socket), SecureChannel::Side::caller, token_);
    const bool is_in_time = drive(channel, deadline, [&] {
      channel.receive();
      return channel.is_authenticated();
    });
    if (channel.fault() == Fault::not_lockstep || channel.fault() == Fault::other_version)
      refuse("what listens at {} is not a store of this version", address_);
    if (channel.fault() == Fault::other_token)
      refuse("the store at {} has another token, so it belongs to another job", address_);
    if (is_in_time && channel.fault() == Fault::none) return channel;
    reason = is_in_time ? channel.trouble() : errno_text(ETIMEDOUT);
    return std::nullopt;
  }

  [[noreturn]] void fail_silent() const {
    fail(ErrorCode::timeout, "the store at {} did not reply within {:g} s", address_, timeout_.count());
  }
  [[noreturn]] void fail_lost(const std::string& reason) const {
    fail(ErrorCode::peer_lost, "lost the store at {}: {}", address_, reason);
  }

  std::string address_;
  /// Nothing for a local name.
  std::optional<Endpoint> endpoint_;
  std::string token_;
  Seconds timeout_;
  std::mutex mutex_;
  std::vector<SecureChannel> idle_;
  OwningProcess connected_in_;
  bool is_closed_ = false;
};

}  // namespace

std::shared_ptr<Store> Store::connect(const std::string& address, const std::string& token,
                                      Duration timeout) {
  check_token(token);
  if (is_etcd(address)) return connect_etcd(address, token, timeout);
  auto store = std::make_shared<RemoteStore>(address, token, timeout);
  store->await_server();
  return store;
}

std::shared_ptr<ClosableStore> try_store(const std::string& address, const std::string& token,
                                         Seconds timeout, Seconds wait_limit, std::string& reason) {
  auto store = std::make_shared<RemoteStore>(address, token, timeout);
  try {
    if (store->try_server(Deadline(wait_limit), reason)) return store;
    reason = fmt::format("no store answered at {}: {}", address, reason);
  } catch (const Error& error) {
    reason = error.what();
  }
  return nullptr;
}

}  // namespace lockstep
