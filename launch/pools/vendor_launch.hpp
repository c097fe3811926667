#pragma once

#include <vector>

#include "launch/pools/rank_pool.hpp"

namespace lockstep::launch {

/// The ranks that one pool is to start.
struct PoolShare {
  RankPool* pool;
  StartRanks ranks;
};

/// Starts a job through a vendor's launcher, and explains it if that launcher or a daemon of its fails.
///
/// That launcher runs in the first pool. Where it would run rsh to start its daemon on another host, the
/// command comes here and goes to that host's pool. So it needs no ssh and no srun of its own, and every
/// rank's shim answers to the pool on its host.
class VendorLaunch {
 public:
  /// `time_to_start` is given if, and only if, the pools are in agents.
  VendorLaunch(std::string name, const std::vector<PoolShare>& shares, std::optional<Seconds> time_to_start);

  void note(const RankStarted& /*started*/) { --unstarted_; }
  void note(const RankChanged& change);
  void note(const DaemonWanted& request);
  void note(const RankPool& pool, const VendorExited& exit);

  /// Why the job cannot go on, as a sentence, or empty.
  [[nodiscard]] std::string failure() const;

 private:
  void add(const PoolShare& share);

  std::string name_;
  /// One for each address.
  std::vector<PoolShare> shares_;
  std::optional<Deadline> start_deadline_;
  int unstarted_ = 0;
  /// The first rank that exited with 0.
  int first_to_end_ = -1;
  /// The exit that says most so far, how much that is, and when to stop waiting for a better one.
  std::string exit_;
  int exit_weight_ = 0;
  std::optional<Deadline> explanation_due_;
  std::string failure_;
};

}  // namespace lockstep::launch
