#include "call_watcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <thread>
#include <utility>

#include "lib/os/quiet_thread.hpp"

namespace lockstep::plugins::mpi {
namespace {

std::atomic<CallWatcher::Entry*> entries = nullptr;

CallWatcher::Entry& take_entry() {
  for (CallWatcher::Entry* entry = entries; entry != nullptr; entry = entry->next) {
    if (!entry->is_taken.exchange(true)) return *entry;
  }
  auto* entry = new CallWatcher::Entry{.next = entries};
  while (!entries.compare_exchange_weak(entry->next, entry)) {
  }
  return *entry;
}

[[noreturn]] void end_stuck_process(const CallWatcher::Entry& entry) {
  const std::string who =
      entry.rank < 0 ? "a rank" : "rank " + std::to_string(entry.rank) + " of " + std::to_string(entry.size);
  std::array<char, 512> text{};
  const int length = std::snprintf(text.data(), text.size(),
                                   "lockstep: %s timed out: stuck for %g s in %s on " LOCKSTEP_ENGINE
                                   ", which cannot be interrupted, so the process ends. If it only needs "
                                   "longer, raise the timeout (--timeout, LOCKSTEP_TIMEOUT)\n",
                                   who.c_str(), entry.timer.limit().count(), entry.name.load());
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), length);
  if (ftrylockfile(stdout) == 0) std::fflush(stdout);
  _exit(1);
}

[[noreturn]] void watch_all() {
  while (true) {
    std::this_thread::sleep_for(RunningClock::nap);
    for (CallWatcher::Entry* entry = entries; entry != nullptr; entry = entry->next) {
      if (entry->timer.is_overdue()) end_stuck_process(*entry);
    }
  }
}

}  // namespace

CallWatcher::CallWatcher(double timeout, int rank, int size)
    : entry_(take_entry()), timeout_(timeout > 0 ? Seconds(timeout) : Deadline::longest) {
  entry_.rank = rank;
  entry_.size = size;
  static std::once_flag once;
  if (timeout > 0) std::call_once(once, [] { start_quiet_thread(watch_all).detach(); });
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
