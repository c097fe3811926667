#include "collectives/stores/etcd/lease.hpp"

#include "collectives/stores/etcd/transaction.hpp"
#include "lib/fail.hpp"
#include "lib/os/quiet_thread.hpp"
#include "lib/sealing.hpp"
#include "lib/text.hpp"
#include "lib/token.hpp"

namespace lockstep::etcd {
namespace {

constexpr std::string_view layout = "lockstep1 ";
/// If etcd takes longer to hear that a client leaves, the lease's expiry cleans up.
constexpr Seconds time_to_leave{5};

JsonObject about_lease(std::int64_t lease) { return JsonObject().set("ID", std::to_string(lease)); }

}  // namespace

Lease::Lease(const Url& url, const std::string& token, const Deadline& deadline) : url_(url), gateway_(url) {
  const std::string job = fmt::format("/{}/{}/", url.prefix, derive_name(token, "job in etcd"));
  lease_key_ = job + "lease";
  // Another turn is needed only if the last client leaves between the two steps.
  for (bool joined = false; !joined;) {
    lease_text_ = find_or_make_lease(lease_key_, deadline);
    id_ = lease_text_.starts_with(layout) ? to_integer(lease_text_.substr(layout.size())).value_or(0) : 0;
    if (id_ == 0) refuse("another version of Lockstep wrote this job's key {} in etcd", lease_key_);
    folder_ = fmt::format("{}{:x}/", job, id_);
    own_key_ = folder_ + "clients/" + random_token();
    const Transaction entry{{has_value(lease_key_, lease_text_)}, {put(own_key_, "", id_)}};
    joined = entry.run(gateway_, deadline).succeeded;
    if (!joined && deadline.passed()) fail(ErrorCode::timeout, "the job's lease in etcd keeps changing");
  }
  renewer_ = start_quiet_thread([this] { keep_alive(); });
}

std::string Lease::find_or_make_lease(const std::string& key, const Deadline& deadline) {
  const Entry found = Transaction{.then = {get(key)}}.run(gateway_, deadline).entries.at(0);
  if (found.version != 0) return found.value;
  const std::int64_t own =
      number_in(gateway_.call("lease/grant", JsonObject().set("TTL", url_.ttl), deadline), "ID");
  std::string text = fmt::format("{}{}", layout, own);
  const auto result =
      Transaction{{has_version(key, 0)}, {put(key, text, own)}, {get(key)}}.run(gateway_, deadline);
  if (result.succeeded || result.entries.at(0).value == text) return text;
  revoke(own, deadline);
  return result.entries.at(0).value;
}

void Lease::revoke(std::int64_t lease, const Deadline& deadline) {
  try {
    gateway_.call("lease/revoke", about_lease(lease), deadline);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::peer_lost) throw;
  }
}

void Lease::keep_alive() {
  // The lease may be another client's, and have little time left.
  for (Seconds pause{0};;) {
    std::unique_lock lock(mutex_);
    if (woken_.wait_for(lock, pause, [this] { return has_left_; })) return;
    lock.unlock();
    try {
      const JsonObject reply = gateway_.call("lease/keepalive", about_lease(id_), Deadline(Seconds(2)));
      const std::int64_t left = number_in(reply.object("result"), "TTL");
      pause = Seconds(static_cast<double>(left > 0 ? left : url_.ttl) / 4);
    } catch (const std::exception&) {
      // Whoever needs the store finds out for itself. etcd renews all leases when it has a leader again.
      pause = Seconds(0.1);
    }
  }
}

void Lease::leave(bool for_all) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(has_left_, true)) return;
  }
  woken_.notify_one();
  renewer_.join();
  try {
    const Deadline deadline(time_to_leave);
    if (!for_all) {
      Transaction{.then = {erase(own_key_)}}.run(gateway_, deadline);
      // Once the lease's key has gone, nobody can join. It may have gone in an attempt whose reply was lost.
      const Transaction last_out{{is_empty(folder_ + "clients/"), has_value(lease_key_, lease_text_)},
                                 {erase(lease_key_)},
                                 {get(lease_key_)}};
      const auto result = last_out.run(gateway_, deadline);
      if (!result.succeeded && result.entries.at(0).value == lease_text_) return;
    }
    revoke(id_, deadline);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the lease expires by itself
  }
}

}  // namespace lockstep::etcd
