#pragma once

#include <memory>

#include "launch/job.hpp"
#include "launch/pools/remote_pool.hpp"

namespace lockstep::launch {

class Supervisor;

/// Decides which ranks a Supervisor starts, what a death means, and how the job went. It never waits: it is
/// told of events, and acts on them in advance(). It opens its first pools when it is made.
class Policy {
 public:
  virtual ~Policy() = default;

  /// Each of the first pools is ready or lost.
  virtual void start() = 0;
  /// Does what is due, after each wait. False once the job is over.
  virtual bool advance() = 0;
  /// Until something is due without any event.
  [[nodiscard]] virtual Seconds longest_wait() const = 0;
  /// The ranks that are left are about to get SIGTERM. Returns how long they may then take.
  virtual Seconds stop() = 0;
  /// After stop(): how long a slow reader of the job's output is waited for, and the result.
  [[nodiscard]] virtual Seconds time_to_flush() const = 0;
  [[nodiscard]] virtual Outcome outcome() const = 0;

  virtual void on_change(const RankChanged& change) = 0;
  virtual void on_position(const RankLocated& /*position*/) {}
  virtual void on_loss(const RankPool& /*pool*/, const PoolLost& /*loss*/) {}
  /// An agent came by itself.
  virtual void on_join(RemotePool& /*pool*/) {}
  /// As RankPool's, for a policy that runs a program of its own.
  virtual void add_descriptors(std::vector<pollfd>& /*descriptors*/) const {}
  virtual void handle_events(const Wakeup& /*wakeup*/) {}
};

/// The first failure ends the job.
std::unique_ptr<Policy> make_fixed_policy(Supervisor& supervisor);
/// The job goes on without a worker that dies, and may replace it.
std::unique_ptr<Policy> make_elastic_policy(Supervisor& supervisor);

}  // namespace lockstep::launch
