// Nothing can interrupt a blocking MPI call. So a thread watches, and ends the process if one outlasts the
// timeout, as MPI itself does by default after an error. The launcher then ends the job.
#pragma once

#include <atomic>
#include <cstdint>

#include "call_timer.hpp"
#include "support.hpp"

namespace lockstep::plugins::mpi {

/// Watches the blocking calls of one thread at a time, for a few stores a call.
class CallWatcher {
 public:
  /// A timeout of zero watches nothing. A rank of -1 is not yet known.
  CallWatcher(double timeout, int rank, int size);
  CallWatcher(const CallWatcher&) = delete;
  CallWatcher& operator=(const CallWatcher&) = delete;
  ~CallWatcher() { entry_.is_taken = false; }

  /// Returns what `call` does. The name must be a constant.
  template <class Call>
  auto operator()(const char* name, const Call& call) {
    entry_.name.store(name, std::memory_order_relaxed);
    entry_.timer.begin(timeout_);
    const auto result = call();
    entry_.timer.end();
    return result;
  }

  /// Used again and never freed, so the thread needs no lock, which a forked child could find taken.
  struct alignas(64) Entry {
    CallTimer timer;
    std::atomic<const char*> name = "";
    std::atomic<int> rank = -1;
    std::atomic<int> size = 0;
    std::atomic<bool> is_taken = true;
    Entry* next = nullptr;
  };

 private:
  Entry& entry_;
  Seconds timeout_;
};

/// The timeout for a CallWatcher of a group's calls.
double call_timeout(const lockstep_setup& setup);
/// The same for starting and ending MPI, which take seconds on a busy machine whatever the peers do.
double session_timeout(const lockstep_setup& setup);

}  // namespace lockstep::plugins::mpi
