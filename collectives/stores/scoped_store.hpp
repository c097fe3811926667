#pragma once

#include <mutex>
#include <set>

#include <lockstep/error.hpp>
#include <lockstep/store.hpp>

namespace lockstep {

/// A store that can forget a key, as the built-in ones can.
class KeyEraser {
 public:
  virtual ~KeyEraser() = default;
  virtual void erase(const std::string& key) = 0;
};

/// Does nothing to a store that cannot.
inline void erase_key(Store& store, const std::string& key) {
  if (auto* eraser = dynamic_cast<KeyEraser*>(&store)) eraser->erase(key);
}

/// One rank's use of a store for one group. It takes what it wrote with it, so that a program can form any
/// number of groups.
class ScopedStore final : public Store {
 public:
  explicit ScopedStore(std::shared_ptr<Store> store) : store_(std::move(store)) {}
  ~ScopedStore() override {
    if (!is_formed_) return;
    try {
      for (const std::string& key : written_) erase_key(*store_, key);
    } catch (const Error&) {
      // The store has gone, and its keys with it.
    }
  }

  void set(const std::string& key, const std::string& value) override {
    store_->set(key, value);
    const std::scoped_lock lock(mutex_);
    written_.insert(key);
  }

  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    std::optional<std::string> value = store_->wait(key, timeout);
    const std::scoped_lock lock(mutex_);
    has_read_ = true;
    return value;
  }

  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    std::string held = store_->compare_and_swap(key, expected, desired);
    const std::scoped_lock lock(mutex_);
    written_.insert(key);
    return held;
  }

  [[nodiscard]] bool was_used() const {
    const std::scoped_lock lock(mutex_);
    return has_read_ || !written_.empty();
  }

  /// Every rank has joined the group. Until then the keys stay, since they may tell a late rank what failed.
  void mark_formed() { is_formed_ = true; }

 private:
  std::shared_ptr<Store> store_;
  mutable std::mutex mutex_;
  std::set<std::string> written_;
  bool has_read_ = false;
  bool is_formed_ = false;
};

}  // namespace lockstep
