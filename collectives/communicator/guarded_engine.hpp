#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>

#include "collectives/engines/engine.hpp"

namespace lockstep::detail {

/// An engine with the rule that its first failure is also that of every later call.
class GuardedEngine {
 public:
  using Listener = std::function<void(const Error&)>;

  /// The listener, if any, hears of the first failure.
  GuardedEngine(std::unique_ptr<Engine> engine, Listener listener)
      : engine_(std::move(engine)), listener_(std::move(listener)) {}

  /// For what an engine allows from any thread.
  [[nodiscard]] const Engine& facts() const { return *engine_; }
  [[nodiscard]] const Listener& listener() const { return listener_; }
  std::unique_ptr<Engine>& replaceable() { return engine_; }

  void throw_if_poisoned() const {
    if (poisoned_) throw Error(*failure_);
  }

  template <class Work>
  void use(const Work& work) {
    throw_if_poisoned();
    try {
      work(*engine_);
    } catch (...) {
      fail_with_current_exception();
    }
  }

  /// The same, returning what it would throw.
  template <class Work>
  std::exception_ptr attempt(const Work& work) noexcept {
    try {
      use(work);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  /// From any thread.
  void poison(const Error& error) noexcept;

 private:
  [[noreturn]] void fail_with_current_exception();

  std::unique_ptr<Engine> engine_;
  Listener listener_;
  std::mutex mutex_;
  std::optional<Error> failure_;
  std::atomic<bool> poisoned_ = false;
};

}  // namespace lockstep::detail
