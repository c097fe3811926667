#include "watch.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <thread>
#include <utility>

#include "lib/os/quiet_thread.hpp"

namespace lockstep::plugins::mpi {
namespace {

std::atomic<Watch::Slot*> slots = nullptr;

Watch::Slot& take_slot() {
  for (Watch::Slot* slot = slots; slot != nullptr; slot = slot->next) {
    if (!slot->is_taken.exchange(true)) return *slot;
  }
  auto* slot = new Watch::Slot{.next = slots};
  while (!slots.compare_exchange_weak(slot->next, slot)) {
  }
  return *slot;
}

[[noreturn]] void end_stuck_process(const Watch::Slot& slot) {
  const std::string who =
      slot.rank < 0 ? "a rank" : "rank " + std::to_string(slot.rank) + " of " + std::to_string(slot.size);
  std::array<char, 512> text{};
  const int length = std::snprintf(text.data(), text.size(),
                                   "lockstep: %s timed out: stuck for %g s in %s on " LOCKSTEP_ENGINE
                                   ", which cannot be interrupted, so the process ends. If it only needs "
                                   "longer, raise the timeout (--timeout, LOCKSTEP_TIMEOUT)\n",
                                   who.c_str(), slot.timeout.load(), slot.name.load());
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), length);
  if (ftrylockfile(stdout) == 0) std::fflush(stdout);
  _exit(1);
}

[[noreturn]] void look_on() {
  while (true) {
    std::this_thread::sleep_for(RunningClock::nap);
    const RunningClock::time_point now = RunningClock::now();
    for (Watch::Slot* slot = slots; slot != nullptr; slot = slot->next) {
      const std::uint64_t edges = slot->edges;
      if (std::exchange(slot->seen, edges) != edges) slot->since = now;
      const Seconds timeout(slot->timeout.load());
      const bool is_late = edges % 2 == 1 && timeout > Seconds(0) && now - slot->since >= timeout;
      if (is_late && slot->edges == edges) end_stuck_process(*slot);
    }
  }
}

/// The thread takes none of the program's signals.
}  // namespace

Watch::Watch(double timeout, int rank, int size) : slot_(take_slot()) {
  slot_.timeout = timeout;
  slot_.rank = rank;
  slot_.size = size;
  static std::once_flag once;
  if (timeout > 0) std::call_once(once, [] { start_quiet_thread(look_on).detach(); });
}

double call_timeout(const lockstep_setup& setup) {
  if (setup.has_watchdog != 0) return 0;
  // An elastic job drops a frozen worker after the timeout, and its peers must outlast that.
  return setup.is_elastic != 0 ? 2 * (setup.timeout + 1) : setup.timeout;
}

double session_timeout(const lockstep_setup& setup) {
  constexpr double least = 10;
  return setup.has_watchdog != 0 ? 0 : std::max(call_timeout(setup), least);
}

}  // namespace lockstep::plugins::mpi
