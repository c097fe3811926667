#pragma once

#include <map>
#include <tuple>

#include "collectives/engines/plugin/facts.hpp"
#include "launch/hosts/host_gpus.hpp"

namespace lockstep::launch {

/// What a command's earlier jobs found out about its hosts.
struct ClusterFacts {
  /// By host. One that failed a survey would cost the next survey another timeout.
  std::map<std::string, HostFailure> failures;
  /// By method, plug-in and library, and then by host.
  std::map<std::tuple<std::string, std::string, std::string>, std::map<std::string, HostGpus>> gpus;
  /// By method and size: all that any rank's plug-in has said of such groups, until it is recorded.
  std::map<std::pair<std::string, int>, decltype(GroupFacts::values)> groups;
};

}  // namespace lockstep::launch
