#pragma once

#include <map>

#include "launch/pools/rank_pool.hpp"
#include "launch/process/line_pipe.hpp"
#include "launch/process/positions.hpp"
#include "launch/process/process.hpp"

namespace lockstep::launch {

/// Ranks that are our own children. It reads their pipes and their positions.
class LocalPool : public RankPool {
 public:
  LocalPool(HostSlots host, PoolSetup setup)
      : RankPool(std::move(host), State::ready), setup_(std::move(setup)) {}

  void start(const StartRanks& ranks) override;
  void signal(int rank, int number) override;
  void terminate() override;
  void hold_output(bool is_held) override { is_held_ = is_held; }
  void close(const std::string& cause) override;
  void add_descriptors(std::vector<pollfd>& descriptors) const override;
  void handle_events(const Wakeup& wakeup) override;

 protected:
  /// Opens the pipes of one of those ranks, and says how to run it, but for the inherited variables.
  Process::Setup prepare(const StartRanks& ranks, int index);
  void note(const RankChanged& change);

  PoolSetup setup_;
  bool is_terminated_ = false;

 private:
  struct Rank {
    int slot;
    LinePipe output;
    LinePipe errors;
    LinePipe replies;
    std::optional<Process> process;
  };

  void report_position(int rank);
  /// Kills its process group, reports what is left in its pipes, and forgets it.
  void release(int rank);

  PositionTable positions_{max_ranks};
  std::map<int, Rank> ranks_;
  std::map<pid_t, int> by_pid_;
  bool is_held_ = false;
};

}  // namespace lockstep::launch
