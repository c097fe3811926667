// Ranks that are our own children.
#include <sys/wait.h>

#include <map>

#include "launch/pools/rank_pool.hpp"
#include "launch/process/children.hpp"

namespace lockstep::launch {
namespace {

class DirectCrew final : public Crew {
 public:
  DirectCrew(const std::vector<Process::Setup>& ranks, Streams& streams) {
    for (const Process::Setup& setup : ranks) {
      const int rank = static_cast<int>(processes_.size());
      running_[processes_.emplace_back(setup).pid()] = rank;
      streams.trim(rank);
    }
  }

  std::vector<RankChange> changes() override {
    std::vector<RankChange> found;
    while (const auto change = next_child_change()) {
      const auto entry = running_.find(change->pid);
      if (entry == running_.end()) continue;
      found.push_back({entry->second, change->status});
      if (has_ended(change->status)) running_.erase(entry);
    }
    return found;
  }

  [[nodiscard]] Seconds grace() const override { return Seconds(1); }

  void terminate() override {
    for (const auto& [pid, rank] : running_) processes_[rank].signal(SIGTERM);
  }

  [[nodiscard]] bool any_running() const override { return !running_.empty(); }

 private:
  std::vector<Process> processes_;
  std::map<pid_t, int> running_;
};

}  // namespace

std::unique_ptr<Crew> start_directly(const std::vector<Process::Setup>& ranks, Streams& streams) {
  return std::make_unique<DirectCrew>(ranks, streams);
}

}  // namespace lockstep::launch
