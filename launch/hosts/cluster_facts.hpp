#pragma once

#include <map>
#include <tuple>

#include "launch/hosts/host_gpus.hpp"

namespace lockstep::launch {

/// What a command's earlier jobs found out about its hosts.
struct ClusterFacts {
  /// By host. One that failed a survey would cost the next survey another timeout.
  std::map<std::string, HostFailure> failures;
  /// By method, plug-in and library, and then by host.
  std::map<std::tuple<std::string, std::string, std::string>, std::map<std::string, HostGpus>> gpus;
};

}  // namespace lockstep::launch
