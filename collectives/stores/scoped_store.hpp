#pragma once

#include <mutex>
#include <set>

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
  ~ScopedStore() override;

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> wait(const std::string& key, Duration timeout) override;
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override;

  [[nodiscard]] bool was_used() const;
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
