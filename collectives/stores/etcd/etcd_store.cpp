// The table in etcd. Names are hashed and values sealed with the token, so others who use etcd learn neither.
//
// A request whose reply is lost is sent again, and must not take effect twice. So each connection has a
// receipt, a key that each of its writes also writes, and a write's condition is the receipt's version.
#include "collectives/stores/etcd.hpp"
#include "collectives/stores/etcd/tenancy.hpp"
#include "collectives/stores/etcd/transaction.hpp"
#include "collectives/stores/protocol.hpp"
#include "collectives/stores/tidy_store.hpp"
#include "lib/os/fork.hpp"
#include "lib/sealing.hpp"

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
        patience_(std::max(timeout, Seconds(url_.ttl))),
        tenancy_(url_, token_, Deadline(timeout)) {}

  void set(const std::string& key, const std::string& value) override {
    checked_length(value);
    auto line = borrow();
    write(*line, place_of(key), value, std::nullopt);
    give_back(std::move(line));
  }

  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    const std::string place = place_of(key);
    const Deadline deadline(bounded(timeout));
    auto line = borrow();
    Entry entry;
    const auto is_there = [&] { return (entry = read(*line, place)).version != 0; };
    for (bool is_last = deadline.passed(); entry.version == 0 && !is_there() && !is_last;) {
      if (deadline.left() < shortest_watch) {
        std::this_thread::sleep_for(deadline.left());
      } else {
        line->gateway.watch(place, std::min(deadline.left(), longest_watch), is_there);
      }
      is_last = deadline.passed();
    }
    give_back(std::move(line));
    return entry.version != 0 ? std::optional(std::move(entry.value)) : std::nullopt;
  }

  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    checked_length(expected);
    checked_length(desired);
    const std::string place = place_of(key);
    auto line = borrow();
    std::optional<Entry> held = expected.empty() ? Entry() : read(*line, place);
    while (held && held->value == expected) held = write(*line, place, desired, held->revision);
    give_back(std::move(line));
    return held ? held->value : desired;
  }

  // It needs no receipt, since an erased key is never written again.
  void erase(const std::string& key) override {
    auto line = borrow();
    Transaction{.then = {etcd::erase(place_of(key))}}.run(line->gateway, Deadline(patience_));
    give_back(std::move(line));
  }

  [[nodiscard]] std::string address() const override { return address_; }
  void close(const Deadline& /*deadline*/) noexcept override { tenancy_.leave(/*for_all=*/false); }
  void end() noexcept { tenancy_.leave(/*for_all=*/true); }

 private:
  /// One that a call fails on is dropped, since its receipt is then in doubt.
  struct Line {
    Line(const Url& url, std::string key) : gateway(url), receipt(std::move(key)) {}
    Gateway gateway;
    std::string receipt;
    std::int64_t writes = 0;
  };

  std::unique_ptr<Line> borrow() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Line>(url_, tenancy_.folder() + "receipts/" + random_token());
    std::unique_ptr<Line> line = std::move(idle_.back());
    idle_.pop_back();
    return line;
  }

  void give_back(std::unique_ptr<Line> line) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(line));
  }

  [[nodiscard]] std::string place_of(const std::string& key) const {
    checked_length(key);
    return tenancy_.folder() + "table/" + derive_name(token_, "key " + key);
  }

  [[nodiscard]] Entry opened(const std::string& place, Entry entry) const {
    if (entry.version == 0) return entry;
    auto plain = unseal(token_, place, entry.value);
    if (!plain) fail(ErrorCode::aborted, "someone without the job's token has written {} in etcd", place);
    entry.value = std::move(*plain);
    return entry;
  }

  Entry read(Line& line, const std::string& place) const {
    const auto result =
        Transaction{.then = {get(tenancy_.own_key()), get(place)}}.run(line.gateway, Deadline(patience_));
    if (result.entries.at(0).version == 0) fail_evicted();
    return opened(place, result.entries.at(1));
  }

  /// Nothing once it is written. Otherwise the key was not at `revision`, and this is what it holds.
  std::optional<Entry> write(Line& line, const std::string& place, const std::string& value,
                             std::optional<std::int64_t> revision) const {
    Transaction change{
        {has_version(line.receipt, line.writes)},
        {put(place, seal(token_, place, value), tenancy_.lease()), put(line.receipt, "", tenancy_.lease())},
        {get(line.receipt), get(place)}};
    if (revision) change.conditions.push_back(has_revision(place, *revision));
    const auto result = change.run(line.gateway, Deadline(patience_));
    const std::int64_t writes = result.succeeded ? line.writes + 1 : result.entries.at(0).version;
    if (writes < line.writes) fail_evicted();
    if (std::exchange(line.writes, writes) < writes) return std::nullopt;
    return opened(place, result.entries.at(1));
  }

  std::string address_;
  Url url_;
  std::string token_;
  /// An outage that the lease would survive does not fail a call, however short the job's timeout.
  Seconds patience_;
  Tenancy tenancy_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Line>> idle_;
};

}  // namespace
}  // namespace lockstep::etcd

namespace lockstep {

std::shared_ptr<ClosableStore> connect_etcd(const std::string& url, const std::string& token,
                                            Seconds timeout) {
  store_protocol::check_token(token);
  return make_shared_at_home<etcd::EtcdStore>(url, token, store_protocol::bounded(timeout));
}

void end_job(Store& store) noexcept {
  if (auto* ours = dynamic_cast<etcd::EtcdStore*>(&store)) ours->end();
}

}  // namespace lockstep
