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

class RemoteStore final : public ClosableStore, public LogStore, public KeyEraser {
 public:
  RemoteStore(std::string address, std::string token, Duration timeout)
      : address_(std::move(address)),
        endpoint_(address_.starts_with('@') ? std::nullopt : std::optional(Endpoint::parse(address_))),
        token_(std::move(token)),
        timeout_(bounded(timeout)) {}

  void await_server() { idle_.push_back(open(/*first=*/true)); }

  /// Once. On false, errno says why.
  bool try_server(const Deadline& deadline) {
    Descriptor socket = dial(deadline);
    if (!socket || !shake_hands(socket.get(), deadline)) return false;
    idle_.push_back(std::move(socket));
    return true;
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

    Descriptor socket = borrow();
    const Deadline deadline(timeout_ + wait);
    ReplyHeader reply{};
    if (!send_fully(socket.get(), request.data(), request.size(), deadline) ||
        !receive_fully(socket.get(), &reply, sizeof reply, deadline)) {
      lost(errno);
    }
    if (reply.value_bytes > longest_string) lost(EPROTO);
    std::string held(reply.value_bytes, '\0');
    if (!receive_fully(socket.get(), held.data(), held.size(), deadline)) lost(errno);

    const std::lock_guard lock(mutex_);
    if (!is_closed_) idle_.push_back(std::move(socket));
    return reply.found != 0 ? std::optional(std::move(held)) : std::nullopt;
  }

  Descriptor borrow() {
    std::unique_lock lock(mutex_);
    // A forked child has none of its parent's connections.
    if (!std::exchange(connected_in_, {}).is_current()) idle_.clear();
    if (idle_.empty()) {
      lock.unlock();
      return open(/*first=*/false);
    }
    Descriptor socket = std::move(idle_.back());
    idle_.pop_back();
    return socket;
  }

  /// At first the store may not be up yet. Later, nobody at the address means that it has gone.
  Descriptor open(bool first) {
    const Deadline deadline(timeout_);
    for (Seconds pause{0.001};; pause = std::min(2 * pause, Seconds(0.1))) {
      Descriptor socket = dial(deadline);
      if (socket && shake_hands(socket.get(), deadline)) return socket;
      const int reason = errno;
      if (!socket && !first) lost(reason);
      if (deadline.passed()) {
        fail(ErrorCode::timeout, "no store answered at {} within {:g} s: {}", address_, timeout_.count(),
             errno_text(reason));
      }
      std::this_thread::sleep_for(std::min(pause, deadline.left()));
    }
  }

  /// False if the connection broke, as it does when a crowded server drops it.
  bool shake_hands(int socket, const Deadline& deadline) {
    Challenge challenge{};
    if (!receive_fully(socket, &challenge, sizeof challenge, deadline)) return false;
    if (challenge.greeting != greeting) refuse("what listens at {} is not a store of this version", address_);
    const Answer answer{client_proof(token_, challenge.nonce), random_nonce()};
    Proof proof{};
    if (!send_fully(socket, &answer, sizeof answer, deadline) ||
        !receive_fully(socket, &proof, sizeof proof, deadline)) {
      return false;
    }
    if (!same_proof(proof, server_proof(token_, answer.nonce))) {
      refuse("the store at {} has another token, so it belongs to another job", address_);
    }
    return true;
  }

  [[noreturn]] void lost(int reason) const {
    if (reason == ETIMEDOUT) {
      fail(ErrorCode::timeout, "the store at {} did not reply within {:g} s", address_, timeout_.count());
    }
    fail(ErrorCode::peer_lost, "lost the store at {}: {}", address_, errno_text(reason));
  }

  std::string address_;
  /// Nothing for a local name.
  std::optional<Endpoint> endpoint_;
  std::string token_;
  Seconds timeout_;
  std::mutex mutex_;
  std::vector<Descriptor> idle_;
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
    if (store->try_server(Deadline(wait_limit))) return store;
    const int number = errno;
    reason = fmt::format("no store answered at {}: {}", address, errno_text(number));
  } catch (const Error& error) {
    reason = error.what();
  }
  return nullptr;
}

}  // namespace lockstep
