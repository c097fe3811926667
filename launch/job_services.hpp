#pragma once

#include <lockstep/store.hpp>

#include "launch/job.hpp"
#include "launch/messages/protocol.hpp"
#include "lib/os/socket.hpp"

namespace lockstep::launch {

/// Whether the job's workers can go on without their launcher. Agents then start them on every host.
inline bool outlives_launcher(const Job& job) { return job.elastic && !job.cluster.store.empty(); }
inline bool takes_joiners(const Job& job) { return job.elastic && !job.elastic->job_file.empty(); }
inline Seconds timeout_of(const Job& job) { return job.options.timeout.value_or(default_timeout); }

/// Where a launcher listens, for its store and its agents.
struct ListenAddresses {
  /// With port 0. It may stand for every interface.
  Endpoint bound;
  /// Those that others may try, and at least one.
  std::vector<Endpoint> reachable;
};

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
  [[nodiscard]] const std::string& token() const { return token_; }
  [[nodiscard]] const ListenAddresses& addresses() const { return addresses_; }
  [[nodiscard]] PoolSetup local_setup() const;
  /// The job, for an agent that knows this host by that address.
  [[nodiscard]] OpenPool describe_for_agent(const std::string& dialled) const;

 private:
  /// For ranks that reach this host there.
  [[nodiscard]] std::string store_address(const Endpoint& host) const;
  [[nodiscard]] PoolSetup setup_with(const std::string& store) const;

  const Job& job_;
  std::optional<Availability> plugin_;
  std::string token_;
  ListenAddresses addresses_;
  std::shared_ptr<Store> store_;
  bool keeps_store_ = false;
};

}  // namespace lockstep::launch
