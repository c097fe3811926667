#pragma once

#include <atomic>

namespace lockstep {

/// Whether this process ends itself when a call outlasts the timeout. If not, a plug-in ends a process that
/// is stuck in a call which nothing can interrupt. Set it before making a communicator.
///
/// It is global because it is true of the process: it holds for communicators that are made through the
/// public interface too, such as an elastic group's.
inline std::atomic<bool> process_has_watchdog = false;

}  // namespace lockstep
