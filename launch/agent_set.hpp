#pragma once

#include <deque>
#include <memory>

#include "launch/job_services.hpp"
#include "launch/messages/join_info.hpp"
#include "launch/pools/remote_pool.hpp"

namespace lockstep::launch {

/// Starts a job's agents and takes their connections, and with a job file those of agents that come by
/// themselves. Each gets a RemotePool, which the caller drives.
class AgentSet {
 public:
  /// The job and its services must outlive it. `warn` gets a sentence if an agent of another version calls.
  AgentSet(const Job& job, const JobServices& services, std::function<void(const std::string&)> warn);

  std::shared_ptr<RemotePool> open_pool(const HostSlots& host);
  /// Takes no more agents, and removes the job file.
  void stop_listening();

  void add_descriptors(std::vector<pollfd>& descriptors) const;
  /// Returns the pools of agents that came by themselves. Never blocks.
  std::vector<std::shared_ptr<RemotePool>> handle_events();

  /// Where other hosts reach the ranks of a pool that is ready. Empty to leave a local pool's choice alone.
  [[nodiscard]] std::string address_of(const RankPool& pool) const;
  [[nodiscard]] Seconds time_to_start() const { return time_to_start_; }

 private:
  [[nodiscard]] JoinInfo join_info(int ticket) const;
  /// Where other hosts reach this one. Empty while the job keeps to loopback.
  [[nodiscard]] std::string own_address() const;
  std::shared_ptr<RemotePool> add_pool(const HostSlots& host);
  /// Null if the job has no use for that agent.
  std::shared_ptr<RemotePool> pool_for(const AgentHello& hello);

  const Job& job_;
  const JobServices& services_;
  Seconds time_to_start_;
  std::function<void(const std::string&)> warn_;
  Descriptor listener_ = listen_on(services_.addresses().bound);
  std::optional<JobFile> job_file_;
  /// Connections that have not said who they are.
  std::deque<AgentConnection> pending_;
  /// By ticket.
  std::vector<std::shared_ptr<RemotePool>> pools_;
  /// The first of our addresses that worked from another host.
  std::string dialled_;
};

}  // namespace lockstep::launch
