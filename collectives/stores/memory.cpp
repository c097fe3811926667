// The table itself. A served store is one of these behind a socket.
#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include <lockstep/store.hpp>

#include "collectives/stores/protocol.hpp"
#include "collectives/stores/scoped_store.hpp"
#include "lib/os/fork.hpp"

namespace lockstep {
namespace {

using store_protocol::checked_length;

class MemoryStore final : public Store, public KeyEraser {
 public:
  void set(const std::string& key, const std::string& value) override {
    checked_length(key);
    checked_length(value);
    const std::lock_guard lock(mutex_);
    table_[key] = value;
    changed_.notify_all();
  }

  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    checked_length(key);
    const Deadline deadline(store_protocol::bounded(timeout));
    std::unique_lock lock(mutex_);
    while (true) {
      if (const auto entry = table_.find(key); entry != table_.end()) return entry->second;
      if (deadline.passed()) return std::nullopt;
      changed_.wait_for(lock, deadline.nap());
    }
  }

  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    checked_length(key);
    checked_length(expected);
    checked_length(desired);
    const std::lock_guard lock(mutex_);
    const auto entry = table_.find(key);
    std::string held = entry == table_.end() ? std::string() : entry->second;
    if (held != expected) return held;
    table_[key] = desired;
    changed_.notify_all();
    return desired;
  }

  void erase(const std::string& key) override {
    const std::lock_guard lock(mutex_);
    table_.erase(key);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<std::string, std::string> table_;
};

}  // namespace

std::shared_ptr<Store> Store::in_memory() { return make_fork_safe<MemoryStore>(); }

}  // namespace lockstep
