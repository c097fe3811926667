#include "launch/worker.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "collectives/communicator/environment.hpp"
#include "collectives/engines/plugin/has_watchdog.hpp"
#include "launch/messages/encoding.hpp"
#include "launch/messages/protocol.hpp"
#include "launch/process/environment.hpp"
#include "launch/process/positions.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep {
namespace {

Descriptor open_replies() {
  const auto path = environment_variable(launch::replies_variable);
  Descriptor replies(path ? open(path->c_str(), O_WRONLY | O_CLOEXEC)
                          : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
  if (!replies) fail_system("reach the launcher");
  return replies;
}

void send_to_pool(const launch::WorkerMessage& message) {
  static const Descriptor replies = open_replies();
  static std::mutex mutex;
  const std::string line = launch::encode_text(message) + '\n';
  if (line.size() > launch::longest_reply)
    refuse("a reply takes up to {} bytes, not {}", launch::longest_reply, line.size());
  const std::lock_guard lock(mutex);
  if (!write_fully(replies.get(), line)) fail_system("report to the launcher");
}

}  // namespace

void send_group_facts(const GroupFacts& facts) { send_to_pool(facts); }

void send_reply(std::string encoded) { send_to_pool(launch::TaskReply{std::move(encoded)}); }

void spool_record(const Record& record) {
  if (environment_variable(launch::spool_variable)) send_to_pool(launch::SpooledRecord{record.json()});
}

std::string spooled(const std::string& path) {
  const auto folder = environment_variable(launch::gather_variable);
  const auto spool = environment_variable(launch::spool_variable);
  if (!folder || !spool || !(path + '/').starts_with(*folder + '/')) return path;
  return *spool + path.substr(folder->size());
}

struct Watchdog::State {
  /// Counts the ticks in which nothing happened, so time in which the whole job was frozen is not counted.
  void watch(const std::stop_token& stop, Seconds timeout) {
    const Seconds tick = std::clamp(timeout / 8, Seconds(0.001), Seconds(0.5));
    std::unique_lock lock(mutex);
    std::uint64_t seen = progress.load(std::memory_order_relaxed);
    for (Seconds still{0}; still < timeout;) {
      if (woken.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) return;
      const std::uint64_t now = progress.load(std::memory_order_relaxed);
      still = now == seen && now != disarmed ? still + tick : Seconds(0);
      seen = now;
    }
    entry->stuck_for = timeout.count();
    if (!address) {
      write_fully(STDERR_FILENO, fmt::format("lockstep: timed out: stuck for {:g} s at: {}\n",
                                             timeout.count(), entry->read()));
    }
    // A trainer saves its state from at_quick_exit().
    std::quick_exit(1);
  }

  static constexpr std::uint64_t disarmed = 0;

  std::optional<std::string> address = environment_variable(launch::positions_variable);
  std::shared_ptr<launch::PositionEntry> entry =
      address ? launch::PositionTable::open_entry(*address) : std::make_shared<launch::PositionEntry>();
  std::uint64_t updates = 1;
  std::atomic<std::uint64_t> progress = updates;
  std::mutex mutex;
  std::condition_variable_any woken;
  std::jthread thread;
};

Seconds watchdog_timeout() {
  return detail::with_environment({}).timeout.value_or(default_timeout) + Seconds(1);
}

void watch_exit() {
  // Rank 0 may still be writing its files.
  constexpr Seconds least_timeout{10};
  if (!environment_variable("LOCKSTEP_PLUGIN_RANK")) return;
  // Never destroyed, since it must outlast every exit handler.
  static auto* const watchdog = new Watchdog(std::max(watchdog_timeout(), least_timeout));
  watchdog->set_position("the exit, where the library shuts down, as in MPI_Finalize");
}

Watchdog::Watchdog(Seconds timeout) : state_(std::make_unique<State>()) {
  process_has_watchdog = true;
  state_->thread = std::jthread(
      [state = state_.get(), timeout](const std::stop_token& stop) { state->watch(stop, timeout); });
}

Watchdog::~Watchdog() = default;

void Watchdog::set_position(std::string_view position) {
  state_->entry->write(position);
  state_->progress.store(++state_->updates, std::memory_order_relaxed);
}

void Watchdog::disarm() { state_->progress.store(State::disarmed, std::memory_order_relaxed); }

}  // namespace lockstep
