// Each rank claims its number in the store, with its own address. Once all are taken, rank 0 sets "welcome".
#include "collectives/communicator/rendezvous.hpp"

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <thread>

#include "collectives/communicator/launcher_channel.hpp"
#include "collectives/communicator/meeting_place.hpp"
#include "collectives/stores/closable.hpp"
#include "collectives/stores/etcd.hpp"
#include "collectives/stores/sliced_wait.hpp"
#include "lib/fail.hpp"
#include "lib/json_object.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"
#include "lib/token.hpp"

namespace lockstep::detail {
namespace {

/// The key is spelt as in earlier releases, so that their ranks get as far as being told of the difference.
std::string claim_key(int rank) { return fmt::format("claim/{}", rank); }
bool is_routable(const std::string& address) {
  return !address.empty() && !Endpoint::resolve(address, 0).is_loopback();
}

/// One rank's part in finding the job's store, or serving it, and in waiting there for the other ranks.
class StoreRendezvous {
 public:
  StoreRendezvous(const ForeignLaunch& launch, const Options& options)
      : launch_(launch),
        chosen_(choose_address(options.address)),
        timeout_(options.timeout.value_or(default_timeout)),
        deadline_(timeout_) {
    const bool is_left_to_us = !can_meet_under(launch) && !environment_variable("LOCKSTEP_STORE");
    if (is_left_to_us && has_launcher_channel(launch)) {
      meet_through_launcher();
    } else {
      meet_as_set();
    }
    const std::string routable = launch.rank == 0 ? admit_all() : await_admission();
    // A rank on the store's own host may have reached it over loopback, which is no use to the others.
    if (!is_routable(found_) && !routable.empty()) found_ = address_towards(Endpoint::resolve(routable, 1));
  }

  [[nodiscard]] Rendezvous result() const { return {store_, found_}; }
  void close(bool may_wait) const {
    if (getpid() == process_) store_->close(Deadline(may_wait ? timeout_ : Seconds(0)));
  }

 private:
  void meet_as_set() {
    place_ = MeetingPlace::of(launch_);
    if (is_etcd(place_.addresses.front())) return enter_etcd(place_.addresses.front());
    launch_.rank == 0 ? serve() : find_store();
  }

  void meet_through_launcher() {
    if (launch_.rank != 0) {
      place_ = MeetingPlace::announced(broadcast_through(launch_, "", deadline_), local_interfaces());
      return find_store();
    }
    place_ = MeetingPlace::anywhere(chosen_);
    serve();
    broadcast_through(launch_, place_.announcement(Endpoint::parse(store_->address())), deadline_);
  }

  void serve() {
    for (const std::string& address : place_.own) {
      try {
        store_ = serve_store(address, place_.token);
        return;
      } catch (const Error& error) {
        if (&address != &place_.own.back()) continue;
        refuse("rank 0 of {} cannot serve the job's store: {}", launch_.name, error.what());
      }
    }
  }

  /// Whatever else answers may be the last program of the same ranks, which is still ending.
  void find_store() {
    std::string first_reason;
    std::vector<std::string> addresses;
    Deadline next_lookup(Seconds(0));
    for (Seconds pause{0.002}; !deadline_.passed(); pause = std::min(2 * pause, Seconds(0.1))) {
      // On Kubernetes a name has no address for the first seconds, or still that of an earlier pod.
      if (next_lookup.passed()) {
        try {
          addresses = place_.resolved(deadline_);
        } catch (const Error& error) {
          first_reason = fmt::format("{}; set LOCKSTEP_STORE to the address of rank 0's host", error.what());
        }
        next_lookup = Deadline(Seconds(0.5));
      }
      for (const std::string& address : addresses) {
        std::string reason;
        if (try_to_join(address, reason)) return;
        const bool is_news = first_reason.empty() || !deadline_.passed();
        if (&address == &addresses.front() && is_news) first_reason = reason;
      }
      throw_if_interrupted();
      std::this_thread::sleep_for(std::min(pause, deadline_.left()));
    }
    blame(0, ErrorCode::timeout, "rank {} of the {} that {} started did not find rank 0 within {:g} s: {}",
          launch_.rank, launch_.size, launch_.name, timeout_.count(), first_reason);
  }

  bool try_to_join(const std::string& address, std::string& reason) {
    const Seconds wait_limit = place_.addresses.size() > 1 ? Seconds(2) : timeout_;
    store_ = try_store(address, place_.token, timeout_, std::min(wait_limit, deadline_.left()), reason);
    if (!store_) return false;
    if (!address.starts_with('@')) found_ = address_towards(Endpoint::parse(address));
    try {
      if (claim_rank()) return true;
      reason = fmt::format("another process has joined as rank {}", launch_.rank);
    } catch (const Error& error) {
      reason = error.what();
    }
    store_.reset();
    return false;
  }

  bool claim_rank() {
    const std::string claim = JsonObject()
                                  .set("size", launch_.size)
                                  .set("address", chosen_.empty() ? found_ : chosen_)
                                  .set("nonce", random_token())
                                  .json();
    return store_->compare_and_swap(claim_key(launch_.rank), "", claim) == claim;
  }

  /// An earlier start of this job may have left keys there, so rank 0 hands each rank a fresh name to use.
  void enter_etcd(const std::string& url) {
    const auto shared = connect_etcd(url, place_.token, timeout_);
    found_ = address_towards_etcd(url);
    const std::string nonce = random_token();
    if (launch_.rank != 0) {
      shared->set(claim_key(launch_.rank), nonce);
      const auto fresh = wait_interruptibly(*shared, nonce, deadline_.left());
      if (!fresh) blame(0, ErrorCode::timeout, "{}, or an earlier rank did not", absence_of(0));
      store_ = connect_etcd(url, place_.token + *fresh, timeout_);
      if (!claim_rank()) refuse("another process has joined as rank {}", launch_.rank);
      return;
    }
    store_ = connect_etcd(url, place_.token + nonce, timeout_);
    std::vector<int> awaited;
    for (int rank = 1; rank < launch_.size; ++rank) awaited.push_back(rank);
    while (!awaited.empty() && !deadline_.passed()) {
      for (const int rank : awaited) {
        if (const auto asked = shared->wait(claim_key(rank), Seconds(0))) shared->set(*asked, nonce);
      }
      wait_interruptibly(*store_, claim_key(awaited.back()), Seconds(0.1));
      std::erase_if(awaited, [&](int rank) { return store_->wait(claim_key(rank), Seconds(0)).has_value(); });
    }
  }

  [[nodiscard]] std::string absence_of(int rank) const {
    return fmt::format("rank {} of the {} that {} started did not join within {:g} s", rank, launch_.size,
                       launch_.name, timeout_.count());
  }

  [[noreturn]] void refuse_all(int rank, ErrorCode code, const std::string& cause) {
    store_->set(
        "welcome",
        JsonObject().set("cause", cause).set("code", static_cast<int>(code)).set("peer", rank).json());
    store_->close(Deadline(std::min(timeout_, Seconds(1))));
    throw Error(code, cause, rank);
  }

  /// Each returns some rank's address that is not loopback, if there is one.
  std::string admit_all() {
    std::string routable = is_routable(chosen_) ? chosen_ : is_routable(found_) ? found_ : "";
    for (int rank = 1; rank < launch_.size; ++rank) {
      const auto claim = wait_interruptibly(*store_, claim_key(rank), deadline_.left());
      if (!claim) refuse_all(rank, ErrorCode::timeout, absence_of(rank));
      const JsonObject theirs = JsonObject::parse(*claim);
      if (theirs.integer("size") != launch_.size) {
        refuse_all(rank, ErrorCode::mismatch,
                   fmt::format("rank 0 expects {} ranks, but rank {} expects {}", launch_.size, rank,
                               theirs.integer("size")));
      }
      if (routable.empty() && is_routable(theirs.text("address"))) routable = theirs.text("address");
    }
    store_->set("welcome", JsonObject().set("landmark", routable).json());
    return routable;
  }

  std::string await_admission() {
    // Rank 0 was there first, so it gives up first, and says on whom.
    const auto text = wait_interruptibly(*store_, "welcome", timeout_ + Seconds(1));
    if (!text) blame(0, ErrorCode::timeout, "{}", absence_of(0));
    const JsonObject welcome = JsonObject::parse(*text);
    if (!welcome.has("cause")) return welcome.text("landmark");
    throw Error(static_cast<ErrorCode>(welcome.integer("code")), welcome.text("cause"),
                static_cast<int>(welcome.integer("peer")));
  }

  ForeignLaunch launch_;
  MeetingPlace place_;
  /// This rank's address as the user chose it, and as its route shows it.
  std::string chosen_;
  std::string found_;
  Seconds timeout_;
  Deadline deadline_;
  pid_t process_ = getpid();
  std::shared_ptr<ClosableStore> store_;
};

}  // namespace

Rendezvous meet_under(const ForeignLaunch& launch, const Options& options) {
  static std::mutex mutex;
  // Never destroyed: communicators with static storage may outlive it, and a forked child lacks its threads.
  static StoreRendezvous* rendezvous = nullptr;
  const std::lock_guard lock(mutex);
  if (rendezvous == nullptr) {
    rendezvous = new StoreRendezvous(launch, options);
    on_exit([](int status, void* own) { static_cast<StoreRendezvous*>(own)->close(status == 0); },
            rendezvous);
  }
  return rendezvous->result();
}

bool can_meet_under(const ForeignLaunch& launch) { return MeetingPlace::lacks(launch).empty(); }

}  // namespace lockstep::detail
