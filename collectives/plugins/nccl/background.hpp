// Ending a communicator can block for as long as NCCL likes, so it is done on a thread that we can leave.
#pragma once

#include <functional>

#include "wait.hpp"

namespace lockstep::plugins::nccl {

/// Waits at most `wait_limit` for the work. If the process exits first, it waits until `limit` after now.
/// What the work throws is dropped.
void run_in_background(std::function<void()> work, Seconds wait_limit, Seconds limit) noexcept;

}  // namespace lockstep::plugins::nccl
