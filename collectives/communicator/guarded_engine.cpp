#include "collectives/communicator/guarded_engine.hpp"

namespace lockstep::detail {

void refuse_forked_child() {
  throw Error(ErrorCode::invalid_argument,
              "a forked child cannot use its parent's communicator or requests; fork first, and then join");
}

void GuardedEngine::poison(const Error& error) noexcept {
  if (!is_in_owning_process()) return;
  const std::scoped_lock lock(mutex_);
  if (failure_) return;
  failure_ = error;
  poisoned_ = true;
  // Before the peers hear, so that whoever listens has the cause before its effects.
  if (listener_) listener_(error);
  engine_->poison(error);
}

void GuardedEngine::fail_with_current_exception() {
  try {
    throw;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported) throw;
    poison(error);
  } catch (const std::exception& error) {
    poison(Error(ErrorCode::aborted, error.what()));
  }
  throw Error(*failure_);
}

}  // namespace lockstep::detail
