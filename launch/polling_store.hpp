#pragma once

#include <functional>
#include <future>

#include <lockstep/store.hpp>

namespace lockstep::launch {

/// A store that may stall, as etcd does while it restarts, for a thread that must not: its agents would take
/// it for dead, and its ranks' pipes would fill. While a call is under way the caller runs `meanwhile`, again
/// and again, which should wait a moment and must not use this store.
class PollingStore final : public Store {
 public:
  PollingStore(std::shared_ptr<Store> store, std::function<void()> meanwhile)
      : store_(std::move(store)), meanwhile_(std::move(meanwhile)) {}

  void set(const std::string& key, const std::string& value) override {
    run_aside([&] {
      store_->set(key, value);
      return std::nullopt;
    });
  }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    return run_aside([&] { return store_->wait(key, timeout); });
  }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    return run_aside([&] { return store_->compare_and_swap(key, expected, desired); }).value_or("");
  }

 private:
  std::optional<std::string> run_aside(std::function<std::optional<std::string>()> call) {
    auto result = std::async(std::launch::async, std::move(call));
    for (auto grace = std::chrono::milliseconds(20); result.wait_for(grace) != std::future_status::ready;
         grace = grace.zero()) {
      meanwhile_();
    }
    return result.get();
  }

  std::shared_ptr<Store> store_;
  std::function<void()> meanwhile_;
};

}  // namespace lockstep::launch
