#pragma once

#include <stdexcept>

#include "support.hpp"

namespace lockstep::plugins::nccl {

/// What the plug-in's parts throw.
struct Failure : std::runtime_error {
  Failure(lockstep_status kind, const std::string& message, int culprit = -1)
      : std::runtime_error(message), status(kind), peer(culprit) {}

  lockstep_status status;
  int peer;
};

/// The status that `work` returns, or that of what it throws.
template <class Work>
lockstep_status guarded(lockstep_error* error, const Work& work) noexcept {
  try {
    return work();
  } catch (const Failure& failure) {
    error->peer = failure.peer;
    return report(error, failure.status, failure.what());
  } catch (const std::exception& problem) {
    return report(error, LOCKSTEP_ABORTED, problem.what());
  }
}

}  // namespace lockstep::plugins::nccl
