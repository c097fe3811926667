// A program is protected from a vendor's faults. The harness turns that off where it must see them.
#pragma once

#include <atomic>

namespace lockstep {

/// For the whole process. Change it before making a communicator, and alike on all ranks.
struct Protection {
  /// Known bugs are worked round. `check` and `bench` make the vendor's own call instead.
  std::atomic<bool> repairs = true;
  /// A plug-in ends a process that is stuck in a call which nothing can interrupt. A Watchdog takes over.
  std::atomic<bool> ends_stuck_calls = true;
};

inline Protection protection;

}  // namespace lockstep
