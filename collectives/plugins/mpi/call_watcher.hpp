// Nothing can interrupt a blocking MPI call. So a thread looks on, and ends the process if one outlasts the
// timeout, as MPI itself does by default after an error. The launcher then ends the job.
#pragma once

#include <atomic>
#include <cstdint>

#include "lib/deadline.hpp"
#include "support.hpp"

namespace lockstep::plugins::mpi {

/// Watches the blocking calls of one thread at a time, for two stores a call.
class Watch {
 public:
  /// A timeout of zero watches nothing. A rank of -1 is not yet known.
  Watch(double timeout, int rank, int size);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { slot_.is_taken = false; }

  /// Returns what `call` does. The name must be a constant.
  template <class Call>
  auto operator()(const char* name, const Call& call) {
    slot_.name.store(name, std::memory_order_relaxed);
    pass_edge();
    const auto result = call();
    pass_edge();
    return result;
  }

  /// Used again and never freed, so the thread needs no lock, which a forked child could find taken.
  struct alignas(64) Slot {
    /// The beginnings and ends of calls so far: odd during one.
    std::atomic<std::uint64_t> edges = 0;
    std::atomic<const char*> name = "";
    std::atomic<double> timeout = 0;
    std::atomic<int> rank = -1;
    std::atomic<int> size = 0;
    std::atomic<bool> is_taken = true;
    Slot* next = nullptr;
    /// The thread's own: the edges when it last looked, and since when they have stood.
    std::uint64_t seen = 0;
    RunningClock::time_point since;
  };

 private:
  void pass_edge() {
    slot_.edges.store(slot_.edges.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  Slot& slot_;
};

/// The timeout for a Watch of a group's calls.
double call_timeout(const lockstep_setup& setup);
/// The same for starting and ending MPI, which take seconds on a busy machine whatever the peers do.
double session_timeout(const lockstep_setup& setup);

}  // namespace lockstep::plugins::mpi
