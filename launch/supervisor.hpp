#pragma once

#include <memory>
#include <vector>

#include "launch/agent_set.hpp"
#include "launch/job_services.hpp"
#include "launch/policy.hpp"
#include "launch/pools/vendor_launch.hpp"
#include "launch/process/console.hpp"

namespace lockstep::launch {

/// The hosts that a job's ranks are on, in order, with the number of ranks on each as its slots.
std::vector<HostSlots> hosts_in_use(const Job& job);

/// The event loop of one job, over a RankPool for each host. It passes the ranks' output and replies on, and
/// tells a Policy the rest. When that or a signal says so, it sends SIGTERM and then kills what is left.
class Supervisor {
 public:
  /// The job must outlive it. `plugin` is empty for our own engines.
  Supervisor(const Job& job, const std::optional<Availability>& plugin);
  Outcome run(Policy& policy);

  // The rest is for the policy.
  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const std::shared_ptr<Store>& store() const { return services_.store(); }
  [[nodiscard]] bool has_vendor_launcher() const { return local_setup_.vendor.has_value(); }

  /// A pool lives as long as the supervisor.
  RankPool& open_pool(const HostSlots& host, bool in_agent);
  /// Fills every slot of those pools, with ranks from 0 up.
  void start_all(const std::vector<RankPool*>& pools);
  /// For StartRanks::address.
  [[nodiscard]] std::string address_of(const RankPool& pool) const {
    return agents_ ? agents_->address_of(pool) : "";
  }
  /// Waits until something happens or the span is over, and handles it.
  void poll(Seconds span);
  /// Prints a line of the launcher's own.
  void say(const std::string& line);

  [[nodiscard]] bool has_running() const;
  [[nodiscard]] std::vector<HostFailure> failed_hosts() const;
  /// Why the vendor's launcher cannot carry the job on, or empty.
  [[nodiscard]] std::string vendor_failure() const { return vendor_ ? vendor_->failure() : ""; }
  /// The ending that is forced from outside, if any: a signal, output that cannot be written, the time limit.
  [[nodiscard]] std::optional<Outcome> forced_ending() const;

 private:
  void supervise();
  /// Returns the signal that kept the agents' files from arriving, or 0.
  int close_pools();
  Outcome detach(const std::string& cause);
  void flush(Seconds span);
  Wakeup wait(std::vector<pollfd> descriptors, Seconds span);
  void dispatch(RankPool& pool, const PoolEvent& event);
  void deliver(const RankReplied& reply) const;

  const Job& job_;
  EventLoop loop_;
  JobServices services_;
  PoolSetup local_setup_ = services_.local_setup();
  Console console_;
  std::optional<AgentSet> agents_;
  std::vector<std::shared_ptr<RankPool>> pools_;
  std::optional<VendorLaunch> vendor_;
  Policy* policy_ = nullptr;
  Deadline time_limit_;
  /// The last signal that asked us to end, and how many have. Each one cuts the current wait short.
  int interruption_ = 0;
  int interruptions_ = 0;
  bool is_closing_ = false;
};

}  // namespace lockstep::launch
