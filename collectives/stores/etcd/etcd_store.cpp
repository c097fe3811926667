// The table in etcd. Names are hashed and values sealed with the token, so others who use etcd learn neither.
//
// A request whose reply is lost is sent again, and must not take effect twice. So each connection has a
// receipt, a key that each of its writes also writes, and a write's condition is the receipt's version.
#include "collectives/stores/etcd.hpp"
#include "collectives/stores/etcd/lease.hpp"
#include "collectives/stores/etcd/transaction.hpp"
#include "collectives/stores/protocol.hpp"
#include "collectives/stores/scoped_store.hpp"
#include "lib/os/fork.hpp"
#include "lib/sealing.hpp"
#include "lib/token.hpp"

namespace lockstep::etcd {
namespace {

using store_protocol::bounded;
using store_protocol::checked_length;

/// A watch on a member that has frozen is silent, so the key is read again this often.
constexpr Seconds longest_watch{2};
/// A shorter wait is not worth a connection.
constexpr Seconds shortest_watch{0.02};

class EtcdStore final : public ClosableStore, public KeyEraser {
 public:
  EtcdStore(std::string address, std::string token, Seconds timeout)
      : address_(std::move(address)),
        url_(Url::parse(address_)),
        token_(std::move(token)),
        wait_limit_(std::max(timeout, Seconds(url_.ttl))),
        lease_(url_, token_, Deadline(timeout)) {}

  void set(const std::string& key, const std::string& value) override {
    checked_length(value);
    auto client = borrow();
    write(*client, place_of(key), value, std::nullopt);
    give_back(std::move(client));
  }

  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    const std::string place = place_of(key);
    const Deadline deadline(bounded(timeout));
    auto client = borrow();
    Entry entry;
    const auto is_there = [&] { return (entry = read(*client, place)).version != 0; };
    for (bool is_last = deadline.passed(); entry.version == 0 && !is_there() && !is_last;) {
      if (deadline.left() < shortest_watch) {
        std::this_thread::sleep_for(deadline.left());
      } else {
        client->gateway.watch(place, std::min(deadline.left(), longest_watch), is_there);
      }
      is_last = deadline.passed();
    }
    give_back(std::move(client));
    return entry.version != 0 ? std::optional(std::move(entry.value)) : std::nullopt;
  }

  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    checked_length(expected);
    checked_length(desired);
    const std::string place = place_of(key);
    auto client = borrow();
    std::optional<Entry> held = expected.empty() ? Entry() : read(*client, place);
    while (held && held->value == expected) held = write(*client, place, desired, held->revision);
    give_back(std::move(client));
    return held ? held->value : desired;
  }

  // It needs no receipt, since an erased key is never written again.
  void erase(const std::string& key) override {
    auto client = borrow();
    Transaction{.then = {etcd::erase(place_of(key))}}.run(client->gateway, Deadline(wait_limit_));
    give_back(std::move(client));
  }

  [[nodiscard]] std::string address() const override { return address_; }
  void close(const Deadline& /*deadline*/) noexcept override { lease_.leave(/*for_all=*/false); }
  void end() noexcept { lease_.leave(/*for_all=*/true); }

 private:
  /// One that a call fails on is dropped, since its receipt is then in doubt.
  struct Client {
    Client(const Url& url, std::string key) : gateway(url), receipt(std::move(key)) {}
    Gateway gateway;
    std::string receipt;
    std::int64_t writes = 0;
  };

  std::unique_ptr<Client> borrow() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Client>(url_, lease_.folder() + "receipts/" + random_token());
    std::unique_ptr<Client> client = std::move(idle_.back());
    idle_.pop_back();
    return client;
  }

  void give_back(std::unique_ptr<Client> client) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(client));
  }

  [[nodiscard]] std::string place_of(const std::string& key) const {
    checked_length(key);
    return lease_.folder() + "table/" + derive_name(token_, "key " + key);
  }

  [[nodiscard]] Entry opened(const std::string& place, Entry entry) const {
    if (entry.version == 0) return entry;
    auto plain = unseal(token_, place, entry.value);
    if (!plain) fail(ErrorCode::aborted, "someone without the job's token has written {} in etcd", place);
    entry.value = std::move(*plain);
    return entry;
  }

  Entry read(Client& client, const std::string& place) const {
    const auto result =
        Transaction{.then = {get(lease_.own_key()), get(place)}}.run(client.gateway, Deadline(wait_limit_));
    if (result.entries.at(0).version == 0) fail_expired();
    return opened(place, result.entries.at(1));
  }

  /// Nothing once it is written. Otherwise the key was not at `revision`, and this is what it holds.
  std::optional<Entry> write(Client& client, const std::string& place, const std::string& value,
                             std::optional<std::int64_t> revision) const {
    Transaction change{
        {has_version(client.receipt, client.writes)},
        {put(place, seal(token_, place, value), lease_.id()), put(client.receipt, "", lease_.id())},
        {get(client.receipt), get(place)}};
    if (revision) change.conditions.push_back(has_revision(place, *revision));
    const auto result = change.run(client.gateway, Deadline(wait_limit_));
    const std::int64_t writes = result.succeeded ? client.writes + 1 : result.entries.at(0).version;
    if (writes < client.writes) fail_expired();
    if (std::exchange(client.writes, writes) < writes) return std::nullopt;
    return opened(place, result.entries.at(1));
  }

  std::string address_;
  Url url_;
  std::string token_;
  /// An outage that the lease would survive does not fail a call, however short the job's timeout.
  Seconds wait_limit_;
  Lease lease_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Client>> idle_;
};

}  // namespace
}  // namespace lockstep::etcd

namespace lockstep {

std::shared_ptr<ClosableStore> connect_etcd(const std::string& url, const std::string& token,
                                            Seconds timeout) {
  store_protocol::check_token(token);
  return make_fork_safe<etcd::EtcdStore>(url, token, store_protocol::bounded(timeout));
}

void end_job(Store& store) noexcept {
  if (auto* ours = dynamic_cast<etcd::EtcdStore*>(&store)) ours->end();
}

}  // namespace lockstep
