// The launcher's side of a drill on our own workers.
#pragma once

#include <map>
#include <set>

#include "suites/drills/fault_log.hpp"
#include "suites/drills/worker_event.hpp"

namespace lockstep::drill {

/// Releases each worker that holds at a breakpoint, after injecting the fault that is due there.
class FaultInjector {
 public:
  explicit FaultInjector(FaultLog& faults) : faults_(faults) {}

  /// Events of different workers may come in any order. It sleeps through a fault's delay.
  void handle(const WorkerEvent& event);

 private:
  /// False if the worker must stay held.
  bool try_release(const WorkerEvent& event);
  bool has_newcomer();
  bool try_inject(const WorkerEvent& event, const Fault& fault);
  void release(const WorkerEvent& event) const;

  FaultLog& faults_;
  /// By generation and rank.
  std::map<std::pair<std::int64_t, int>, WorkerEvent> latest_;
  std::vector<WorkerEvent> held_;
  /// They have asked to join, and do not yet hold the state.
  std::set<ProcessId> joiners_;
  std::optional<std::int64_t> first_generation_;
  /// Those who have joined the running job, and whom no `join` has claimed.
  int newcomers_ = 0;
};

}  // namespace lockstep::drill
