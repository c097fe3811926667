// Each rank claims its seat in the store, with its own address. Once all are taken, rank 0 sets "welcome".
#include "collectives/communicator/rendezvous.hpp"

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <thread>

#include "collectives/communicator/meeting_place.hpp"
#include "collectives/stores/closable.hpp"
#include "collectives/stores/etcd.hpp"
#include "lib/fail.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/results/record.hpp"
#include "lib/token.hpp"

namespace lockstep::detail {
namespace {

std::string seat_key(int rank) { return fmt::format("seat/{}", rank); }
bool is_routable(const std::string& address) {
  return !address.empty() && !Endpoint::resolve(address, 0).is_loopback();
}

class Gathering {
 public:
  Gathering(const ForeignLaunch& launch, const Options& options)
      : launch_(launch),
        place_(MeetingPlace::of(launch)),
        chosen_(choose_address(options.address)),
        timeout_(options.timeout.value_or(default_timeout)),
        deadline_(timeout_) {
    if (is_etcd(place_.addresses.front())) {
      enter_etcd(place_.addresses.front());
    } else {
      launch.rank == 0 ? serve() : seek();
    }
    const std::string landmark = launch.rank == 0 ? welcome_all() : await_welcome();
    // A rank on the store's own host may have reached it over loopback, which is no use to the others.
    if (!is_routable(found_) && !landmark.empty()) found_ = address_towards(Endpoint::resolve(landmark, 1));
  }

  [[nodiscard]] Rendezvous result() const { return {store_, found_, place_.token}; }
  void close(bool may_wait) const {
    if (getpid() == process_) store_->close(Deadline(may_wait ? timeout_ : Seconds(0)));
  }

 private:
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
  void seek() {
    std::string first_reason;
    for (Seconds pause{0.002}; !deadline_.passed(); pause = std::min(2 * pause, Seconds(0.1))) {
      for (const std::string& address : place_.addresses) {
        std::string reason;
        if (try_seat_at(address, reason)) return;
        const bool is_news = first_reason.empty() || !deadline_.passed();
        if (&address == &place_.addresses.front() && is_news) first_reason = reason;
      }
      std::this_thread::sleep_for(std::min(pause, deadline_.left()));
    }
    blame(0, ErrorCode::timeout, "rank {} of the {} that {} started did not find rank 0 within {:g} s: {}",
          launch_.rank, launch_.size, launch_.name, timeout_.count(), first_reason);
  }

  bool try_seat_at(const std::string& address, std::string& reason) {
    const Seconds patience = place_.addresses.size() > 1 ? Seconds(2) : timeout_;
    store_ = try_store(address, place_.token, timeout_, std::min(patience, deadline_.left()), reason);
    if (!store_) return false;
    if (!address.starts_with('@')) found_ = address_towards(Endpoint::parse(address));
    try {
      if (claim_seat()) return true;
      reason = fmt::format("another process has joined as rank {}", launch_.rank);
    } catch (const Error& error) {
      reason = error.what();
    }
    store_.reset();
    return false;
  }

  bool claim_seat() {
    const std::string claim = Record()
                                  .set("size", launch_.size)
                                  .set("address", chosen_.empty() ? found_ : chosen_)
                                  .set("nonce", random_token())
                                  .json();
    return store_->compare_and_swap(seat_key(launch_.rank), "", claim) == claim;
  }

  /// An earlier start of this job may have left keys there, so rank 0 hands each rank a fresh name to use.
  void enter_etcd(const std::string& url) {
    const auto lobby = connect_etcd(url, place_.token, timeout_);
    found_ = address_towards_etcd(url);
    const std::string nonce = random_token();
    if (launch_.rank != 0) {
      lobby->set(seat_key(launch_.rank), nonce);
      const auto fresh = lobby->wait(nonce, deadline_.left());
      if (!fresh) blame(0, ErrorCode::timeout, "{}, or an earlier rank did not", absence_of(0));
      store_ = connect_etcd(url, place_.token + *fresh, timeout_);
      if (!claim_seat()) refuse("another process has joined as rank {}", launch_.rank);
      return;
    }
    store_ = connect_etcd(url, place_.token + nonce, timeout_);
    std::vector<int> awaited;
    for (int rank = 1; rank < launch_.size; ++rank) awaited.push_back(rank);
    while (!awaited.empty() && !deadline_.passed()) {
      for (const int rank : awaited) {
        if (const auto asked = lobby->wait(seat_key(rank), Seconds(0))) lobby->set(*asked, nonce);
      }
      store_->wait(seat_key(awaited.back()), Seconds(0.1));
      std::erase_if(awaited, [&](int rank) { return store_->wait(seat_key(rank), Seconds(0)).has_value(); });
    }
  }

  [[nodiscard]] std::string absence_of(int rank) const {
    return fmt::format("rank {} of the {} that {} started did not join within {:g} s", rank, launch_.size,
                       launch_.name, timeout_.count());
  }

  [[noreturn]] void turn_all_away(int rank, ErrorCode code, const std::string& cause) {
    store_->set("welcome",
                Record().set("cause", cause).set("code", static_cast<int>(code)).set("peer", rank).json());
    store_->close(Deadline(std::min(timeout_, Seconds(1))));
    throw Error(code, cause, rank);
  }

  /// Each returns some rank's address that is not loopback, if there is one.
  std::string welcome_all() {
    std::string landmark = is_routable(chosen_) ? chosen_ : is_routable(found_) ? found_ : "";
    for (int rank = 1; rank < launch_.size; ++rank) {
      const auto claim = store_->wait(seat_key(rank), deadline_.left());
      if (!claim) turn_all_away(rank, ErrorCode::timeout, absence_of(rank));
      const Record seat = Record::parse(*claim);
      if (seat.integer("size") != launch_.size) {
        turn_all_away(rank, ErrorCode::mismatch,
                      fmt::format("rank 0 expects {} ranks, but rank {} expects {}", launch_.size, rank,
                                  seat.integer("size")));
      }
      if (landmark.empty() && is_routable(seat.text("address"))) landmark = seat.text("address");
    }
    store_->set("welcome", Record().set("landmark", landmark).json());
    return landmark;
  }

  std::string await_welcome() {
    // Rank 0 was there first, so it gives up first, and says on whom.
    const auto text = store_->wait("welcome", timeout_ + Seconds(1));
    if (!text) blame(0, ErrorCode::timeout, "{}", absence_of(0));
    const Record welcome = Record::parse(*text);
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
  static Gathering* gathering = nullptr;
  const std::lock_guard lock(mutex);
  if (gathering == nullptr) {
    gathering = new Gathering(launch, options);
    on_exit([](int status, void* own) { static_cast<Gathering*>(own)->close(status == 0); }, gathering);
  }
  return gathering->result();
}

bool can_meet_under(const ForeignLaunch& launch) { return MeetingPlace::lacks(launch).empty(); }

}  // namespace lockstep::detail
