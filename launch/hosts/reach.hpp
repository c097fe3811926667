#pragma once

#include "launch/job.hpp"
#include "lib/os/socket.hpp"

namespace lockstep::launch {

/// Where a launcher listens, for its store and its agents.
struct Reach {
  /// Options::address if it is set; otherwise loopback, unless the job names another host.
  static Reach of(const Job& job);

  /// With port 0. It may stand for every interface.
  Endpoint listen;
  /// Those that others may try, and at least one.
  std::vector<Endpoint> addresses;
};

}  // namespace lockstep::launch
