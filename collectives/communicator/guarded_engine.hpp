#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>

#include "collectives/engines/engine.hpp"
#include "lib/os/fork.hpp"

namespace lockstep::detail {

[[noreturn]] void refuse_forked_child();

/// An engine with the rule that its first failure is also that of every later call.
class GuardedEngine {
 public:
  using FailureListener = std::function<void(const Error&)>;

  /// The listener, if any, hears of the first failure.
  GuardedEngine(std::unique_ptr<Engine> engine, FailureListener listener)
      : engine_(std::move(engine)), listener_(std::move(listener)) {}

  /// For what an engine allows from any thread.
  [[nodiscard]] const Engine& inner() const { return *engine_; }
  [[nodiscard]] const FailureListener& listener() const { return listener_; }
  std::unique_ptr<Engine>& replaceable() { return engine_; }

  /// False in a forked child, where every call is refused and none reaches the peers.
  [[nodiscard]] bool is_in_owning_process() const { return owner_.is_current(); }

  void throw_if_poisoned() const {
    if (!is_in_owning_process()) refuse_forked_child();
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

  OwningProcess owner_;
  std::unique_ptr<Engine> engine_;
  FailureListener listener_;
  std::mutex mutex_;
  std::optional<Error> failure_;
  std::atomic<bool> poisoned_ = false;
};

}  // namespace lockstep::detail
