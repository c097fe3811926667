#include "background.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>

#include "lib/os/quiet_thread.hpp"

namespace lockstep::plugins::nccl {
namespace {

struct Unfinished {
  /// Never destroyed: the threads may outlive main().
  static Unfinished& all() {
    static Unfinished& jobs = *new Unfinished;
    return jobs;
  }

  void await(std::unique_lock<std::mutex>& lock, std::uint64_t job, const Deadline& until) {
    while (limits.contains(job) && !until.passed()) changed.wait_for(lock, until.nap());
  }

  const pid_t process = getpid();
  std::mutex mutex;
  std::condition_variable changed;
  std::uint64_t started = 0;
  std::map<std::uint64_t, Deadline> limits;
};

/// A send counts as done while NCCL still holds its bytes, and the receiver would lose those.
void await_unfinished() {
  Unfinished& jobs = Unfinished::all();
  if (jobs.process != getpid()) return;
  std::unique_lock lock(jobs.mutex);
  for (const auto& [job, limit] : std::map(jobs.limits)) jobs.await(lock, job, limit);
}

}  // namespace

void run_in_background(std::function<void()> work, Seconds wait_limit, Seconds limit) noexcept {
  Unfinished& jobs = Unfinished::all();
  // NCCL and CUDA have registered theirs by now, so this runs before they shut down.
  [[maybe_unused]] static const int registered = std::atexit(await_unfinished);
  try {
    std::unique_lock lock(jobs.mutex);
    const std::uint64_t job = ++jobs.started;
    start_quiet_thread([&jobs, job, task = std::move(work)]() mutable {
      try {
        task();
      } catch (const std::exception&) {
        // The communicator has ended, and nobody is left to tell.
      }
      task = nullptr;
      const std::scoped_lock finishing(jobs.mutex);
      jobs.limits.erase(job);
      jobs.changed.notify_all();
    }).detach();
    jobs.limits.emplace(job, limit);
    jobs.await(lock, job, Deadline(wait_limit));
  } catch (const std::exception&) {
    // With no thread to do it on, leaking is safer than blocking.
  }
}

}  // namespace lockstep::plugins::nccl
