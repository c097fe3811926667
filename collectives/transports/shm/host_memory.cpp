#include "collectives/transports/shm/host.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "lib/aligned_memory.hpp"

namespace lockstep {

// Two lines each, because CPUs fetch them in pairs.
struct alignas(2 * cache_line) Host::Common {
  std::atomic<std::int32_t> sleepers;
  /// A rank plus one.
  std::atomic<std::int32_t> poisoned_by;
};

struct Host::Seat {
  /// A futex: 1 while the rank sleeps or is about to.
  alignas(2 * cache_line) std::atomic<std::uint32_t> asleep;
  alignas(2 * cache_line) std::atomic<std::uint64_t> finished_call;
  std::atomic<bool> has_left;
};

Host::Host(const Roster& roster, MemoryFile file, std::size_t bytes)
    : roster_(roster), indices_(roster.members.size()), file_(std::move(file)) {
  for (int rank = 0; rank < roster.size(); ++rank) {
    if (roster[rank].host != roster[roster.rank].host) continue;
    indices_[static_cast<std::size_t>(rank)] = ranks_.size();
    ranks_.push_back(rank);
    processes_.emplace_back(static_cast<int>(syscall(SYS_pidfd_open, roster[rank].pid, 0)));
    endings_.push_back({processes_.back().get(), POLLIN, 0});
  }
  own_index_ = index_of(roster.rank);
  const Member& first = roster[ranks_.front()];
  if (own_index_ != 0) file_ = MemoryFile::open(ranks_.front(), first.pid, first.memory_fd);
  mapping_ = file_.map(own_bytes() + bytes);
  file_.commit(0, own_bytes());
}

Host::~Host() {
  // A forked child that ends has not made the rank leave.
  if (getpid() == roster_[roster_.rank].pid) seat(own_index_).has_left = true;
}

Host::Common& Host::common() const { return *reinterpret_cast<Common*>(mapping_.get()); }
Host::Seat& Host::seat(std::size_t index) const {
  return reinterpret_cast<Seat*>(mapping_.get() + sizeof(Common))[index];
}
std::size_t Host::own_bytes() const { return round_up(sizeof(Common) + size() * sizeof(Seat), 4096); }
std::byte* Host::memory() const { return mapping_.get() + own_bytes(); }

void Host::commit(const std::byte* part, std::size_t bytes) const {
  file_.commit(static_cast<std::size_t>(part - mapping_.get()), bytes);
}

bool Host::sleep(Condition ready, Seconds span) {
  struct Sleeper {
    ~Sleeper() {
      asleep = 0;
      --count;
    }
    std::atomic<std::uint32_t>& asleep;
    std::atomic<std::int32_t>& count;
  } const sleeper{seat(own_index_).asleep, common().sleepers};
  sleeper.asleep = 1;
  ++sleeper.count;
  if (ready()) return true;
  const timespec timeout{0, std::chrono::duration_cast<std::chrono::nanoseconds>(span).count()};
  syscall(SYS_futex, &sleeper.asleep, FUTEX_WAIT, 1, &timeout, nullptr, 0);
  return false;
}

void Host::wake(std::size_t index) const {
  std::atomic<std::uint32_t>& asleep = seat(index).asleep;
  if (asleep != 0 && asleep.exchange(0) != 0) syscall(SYS_futex, &asleep, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void Host::wake_all() const {
  if (common().sleepers == 0) return;
  for (std::size_t index = 0; index < size(); ++index) wake(index);
}

void Host::finish_call(std::uint64_t number) {
  seat(own_index_).finished_call.store(number, std::memory_order_release);
}

bool Host::has_gone(std::size_t index) const {
  if (seat(index).has_left) return true;
  if (processes_[index]) return endings_[index].revents != 0;
  return kill(roster_[ranks_[index]].pid, 0) != 0 && errno == ESRCH;
}

int Host::find_lost(Channel channel) {
  poll_for(endings_, Seconds(0));
  if (channel.lane == Lane::collective) {
    for (std::size_t index = 0; index < size(); ++index) {
      if (has_gone(index) && seat(index).finished_call <= seat(own_index_).finished_call)
        return ranks_[index];
    }
  }
  return has_gone(index_of(channel.peer)) ? channel.peer : -1;
}

void Host::poison() noexcept {
  std::int32_t none = 0;
  common().poisoned_by.compare_exchange_strong(none, roster_.rank + 1);
  wake_all();
}

int Host::poisoned_by() const { return common().poisoned_by - 1; }

}  // namespace lockstep
