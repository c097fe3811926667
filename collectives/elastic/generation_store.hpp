#pragma once

#include <functional>

#include <lockstep/store.hpp>

#include "collectives/stores/scoped_store.hpp"
#include "lib/deadline.hpp"

namespace lockstep::elastic {

/// One generation's part of the job's store: no key of another can be read through it. A wait ends with an
/// error once the generation is broken, so a death during start-up does not cost a whole timeout.
class GenerationStore final : public Store, public KeyEraser {
 public:
  GenerationStore(std::shared_ptr<Store> store, std::int64_t generation, std::function<bool()> is_broken)
      : store_(std::move(store)),
        prefix_("generation" + std::to_string(generation) + "/"),
        is_broken_(std::move(is_broken)) {}

  void set(const std::string& key, const std::string& value) override { store_->set(prefix_ + key, value); }

  void erase(const std::string& key) override { erase_key(*store_, prefix_ + key); }

  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    const Deadline deadline(timeout);
    for (Seconds slice{0.002};; slice = std::min(2 * slice, Seconds(0.1))) {
      if (auto value = store_->wait(prefix_ + key, std::min(slice, deadline.left()))) return value;
      if (is_broken_()) throw Error(ErrorCode::aborted, "a worker failed while the group was forming");
      if (deadline.passed()) return std::nullopt;
    }
  }

  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    return store_->compare_and_swap(prefix_ + key, expected, desired);
  }

 private:
  std::shared_ptr<Store> store_;
  std::string prefix_;
  std::function<bool()> is_broken_;
};

}  // namespace lockstep::elastic
