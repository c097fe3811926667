// An agent's part in a job that a vendor's launcher starts.
//
// That launcher runs under the first host's agent. Where it would run rsh to start its daemon on another
// host, the command travels through our launcher to that host's agent. So it needs no ssh and no srun of its
// own, and every rank's shim answers to the agent on its host.
#pragma once

#include "launch/messages/connection.hpp"
#include "launch/pools/vendor_pool.hpp"

namespace lockstep::launch {

class VendorPost {
 public:
  /// The channel must outlive it. `tuning` is for the vendor's launcher or daemon, and through it for the
  /// ranks.
  VendorPost(Channel& channel, Variables tuning);

  /// This host's ranks, in order and before anything starts. Their variables never reach the vendor's
  /// launcher, which might send the token on in the clear.
  void seat(int rank, Process::Setup setup);
  /// Follows a "launch" or a "daemon" message.
  void start(const Message& message);

  [[nodiscard]] std::vector<pollfd> interests() const;
  /// Reaps every child. Never blocks.
  std::vector<RankChange> changes();
  /// Tells our launcher if the ranks have started, or have gone down with the vendor's. After their changes.
  void report();
  void terminate();

 private:
  Process::Setup launcher_for(const Record& order);

  Channel& channel_;
  Variables tuning_;
  VendorCrew::Setup setup_;
  Descriptor hostfile_;
  Descriptor rsh_;
  Inlet calls_;
  std::optional<VendorCrew> crew_;
  bool is_terminated_ = false;
  bool has_told_start_ = false;
  bool has_told_end_ = false;
};

}  // namespace lockstep::launch
