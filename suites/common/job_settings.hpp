#pragma once

#include <string>
#include <vector>

#include "collectives/methods/methods.hpp"
#include "launch/hosts/cluster.hpp"

namespace lockstep {

/// Where a run's jobs go, and which methods they use.
struct JobSettings {
  /// The methods given; failing that, the plug-in's default; failing that, each engine's
  /// default, or with `every` all methods. Refuses an unknown name with the valid ones.
  [[nodiscard]] std::vector<Method> chosen_methods(bool every = false) const;
  /// "shm", or its hierarchical form where the ranks are on several hosts.
  [[nodiscard]] std::string default_method() const;
  /// Whether the user picked the methods, so that an unavailable one is an error and not just left out.
  [[nodiscard]] bool names_methods() const;
  [[nodiscard]] Options options_for(const Method& method) const;

  int ranks = 2;
  Cluster cluster;
  Options options;
  /// The names that the user gave, for a run that takes several methods.
  std::vector<std::string> methods;
};

/// Throws `unsupported` with the reason, unless it is.
void require_available(std::string_view method, const Availability& found);

}  // namespace lockstep
