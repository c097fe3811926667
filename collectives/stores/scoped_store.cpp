#include "collectives/stores/scoped_store.hpp"

namespace lockstep {

ScopedStore::~ScopedStore() {
  if (!is_formed_) return;
  try {
    for (const std::string& key : written_) erase_key(*store_, key);
  } catch (const Error&) {
    // The store has gone, and its keys with it.
  }
}

void ScopedStore::set(const std::string& key, const std::string& value) {
  store_->set(key, value);
  const std::scoped_lock lock(mutex_);
  written_.insert(key);
}

std::optional<std::string> ScopedStore::wait(const std::string& key, Duration timeout) {
  std::optional<std::string> value = store_->wait(key, timeout);
  const std::scoped_lock lock(mutex_);
  has_read_ = true;
  return value;
}

std::string ScopedStore::compare_and_swap(const std::string& key, const std::string& expected,
                                          const std::string& desired) {
  std::string held = store_->compare_and_swap(key, expected, desired);
  const std::scoped_lock lock(mutex_);
  written_.insert(key);
  return held;
}

bool ScopedStore::was_used() const {
  const std::scoped_lock lock(mutex_);
  return has_read_ || !written_.empty();
}

}  // namespace lockstep
