#pragma once

#include <lockstep/store.hpp>

#include "launch/job.hpp"
#include "launch/pools/remote_pool.hpp"

namespace lockstep::launch {

/// Whether the job's workers can go on without their launcher. Agents then start them on every host.
inline bool outlives_launcher(const Job& job) { return job.elastic && !job.cluster.store.empty(); }
inline Seconds timeout_of(const Job& job) { return job.options.timeout.value_or(default_timeout); }

/// A job's token and store, and the settings that lead its pools' ranks to them.
class JobServices {
 public:
  /// The job must outlive it. `plugin` is empty for our own engines.
  JobServices(const Job& job, std::optional<Availability> plugin);
  JobServices(const JobServices&) = delete;
  JobServices& operator=(const JobServices&) = delete;
  /// Removes the job's keys from etcd, unless it was told to keep_store().
  ~JobServices();
  void keep_store() { keeps_store_ = true; }

  [[nodiscard]] const std::shared_ptr<Store>& store() const { return store_; }
  [[nodiscard]] PoolSetup local_setup() const;
  [[nodiscard]] AgentSettings agent_settings() const;

 private:
  /// For ranks that reach this host there.
  [[nodiscard]] std::string store_address(const Endpoint& host) const;
  [[nodiscard]] PoolSetup setup_with(const std::string& store) const;
  [[nodiscard]] OpenPool describe_for_agent(const std::string& dialled) const;

  const Job& job_;
  std::optional<Availability> plugin_;
  std::string token_;
  ListenAddresses addresses_;
  std::shared_ptr<Store> store_;
  bool keeps_store_ = false;
};

}  // namespace lockstep::launch
