#pragma once

#include <lockstep/error.hpp>

namespace lockstep {

/// Lets a program end the library's waits, as an interpreter must on Ctrl-C. A thread that has waited for
/// some milliseconds calls `check`, and goes on doing so. If that returns true, the thread's call throws
/// `aborted`. The library's own threads call it too. It holds for the whole process, and null removes it.
///
/// While there is one, blocking calls on a vendor's method run on the communicator's thread, if it may have
/// one. Request::wait() is not ended, so use wait_for() there.
LOCKSTEP_API void set_interrupt_check(bool (*check)() noexcept) noexcept;

}  // namespace lockstep
