// Runs a kernel's own source on the CPU, one thread after the other.
#pragma once

#include "lib/device/runtime.hpp"

namespace lockstep::device {

/// The work's pointers must be the host's.
Failure run_on_cpu(const Work& work);

}  // namespace lockstep::device
