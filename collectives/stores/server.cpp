// A table served by one thread that never waits on any one client.
#include <sys/eventfd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "collectives/stores/closable.hpp"
#include "collectives/stores/scoped_store.hpp"
#include "collectives/stores/session.hpp"
#include "lib/os/fork.hpp"
#include "lib/os/quiet_thread.hpp"
#include "lib/os/socket.hpp"

namespace lockstep {
namespace {

using store_protocol::Session;

/// Past this many connections that have proved nothing, the oldest is dropped.
constexpr std::ptrdiff_t most_unadmitted = 128;

class ServedStore final : public ClosableStore, public KeyEraser {
 public:
  ServedStore(const std::string& address, std::string token)
      : token_(std::move(token)),
        listener_(address.starts_with('@') ? listen_locally(address.substr(1))
                                           : listen_on(Endpoint::parse(address))),
        address_(address.starts_with('@') ? address : Endpoint::of_socket(listener_.get()).text()),
        wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!wakeup_) fail_system("open an eventfd");
    thread_ = start_quiet_thread([this] { serve(); });
  }

  ~ServedStore() override {
    stopping_ = true;
    wake();
    thread_.join();
  }

  void set(const std::string& key, const std::string& value) override {
    table_->set(key, value);
    wake();
  }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    return table_->wait(key, timeout);
  }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    std::string held = table_->compare_and_swap(key, expected, desired);
    wake();
    return held;
  }
  void erase(const std::string& key) override { erase_key(*table_, key); }
  [[nodiscard]] std::string address() const override { return address_; }

  void close(const Deadline& deadline) noexcept override {
    std::unique_lock lock(mutex_);
    while (has_clients_ && !deadline.passed()) emptied_.wait_for(lock, deadline.nap());
  }

 private:
  void count_clients() {
    const std::lock_guard lock(mutex_);
    has_clients_ = std::ranges::any_of(sessions_, &Session::admitted);
    if (!has_clients_) emptied_.notify_all();
  }

  void wake() { eventfd_write(wakeup_.get(), 1); }

  void serve() {
    try {
      while (!stopping_) poll();
      // Whoever waits for this process's last value still gets it.
      for (Session& session : sessions_) session.advance();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): closing tells each client peer_lost
    }
    listener_ = {};
    sessions_.clear();
    count_clients();
  }

  void poll() {
    const bool accepting = accept_again_.passed();
    Seconds wait_limit = accepting ? Deadline::longest : accept_again_.left();
    std::vector<pollfd> watched{{wakeup_.get(), POLLIN, 0}, {accepting ? listener_.get() : -1, POLLIN, 0}};
    for (const Session& session : sessions_) {
      watched.push_back(session.descriptor());
      wait_limit = std::min(wait_limit, session.wait_limit());
    }
    poll_for(watched, wait_limit);

    eventfd_t wakeups = 0;
    if (watched[0].revents != 0) eventfd_read(wakeup_.get(), &wakeups);
    for (std::size_t i = 0; i < sessions_.size(); ++i) {
      if (watched[i + 2].revents != 0) sessions_[i].receive();
    }
    if (watched[1].revents != 0) accept_one();
    for (Session& session : sessions_) session.advance();
    std::erase_if(sessions_, [](const Session& session) { return session.closed(); });
    count_clients();
  }

  void accept_one() {
    try {
      if (Descriptor socket = accept_connection(listener_.get()); socket && !is_another_users(socket.get())) {
        drop_unadmitted_beyond(most_unadmitted - 1);
        sessions_.emplace_back(std::move(socket), *table_, token_);
      }
    } catch (const Error&) {
      // Out of descriptors, and the listener stays ready: make room, or pause so as not to spin.
      if (!drop_unadmitted_beyond(0)) accept_again_ = Deadline(Seconds(0.05));
    }
  }

  bool drop_unadmitted_beyond(std::ptrdiff_t allowed) {
    const auto is_unadmitted = [](const Session& session) { return !session.admitted(); };
    if (std::ranges::count_if(sessions_, is_unadmitted) <= allowed) return false;
    sessions_.erase(std::ranges::find_if(sessions_, is_unadmitted));
    return true;
  }

  std::shared_ptr<Store> table_ = in_memory();
  std::string token_;
  Descriptor listener_;
  std::string address_;
  /// Wakes the thread after a change made in this process.
  Descriptor wakeup_;
  std::atomic<bool> stopping_ = false;
  Deadline accept_again_{Seconds(0)};
  std::vector<Session> sessions_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  bool has_clients_ = false;
  std::thread thread_;
};

}  // namespace

std::shared_ptr<ClosableStore> serve_store(const std::string& address, const std::string& token) {
  store_protocol::check_token(token);
  return make_fork_safe<ServedStore>(address, token);
}

std::shared_ptr<Store> Store::serve(const std::string& address, const std::string& token) {
  return serve_store(address, token);
}

}  // namespace lockstep
