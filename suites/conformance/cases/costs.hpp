// What a case is expected to take on a machine with two cores. The sample is cut to its budget by these
// estimates and never by the clock, so that one seed gives one sample everywhere.
#pragma once

#include "collectives/methods/methods.hpp"
#include "suites/conformance/cases/case.hpp"

namespace lockstep::conformance {

/// All in seconds.
struct Costs {
  /// One small call between two ranks.
  double call = 20e-6;
  /// The same, for each rank, once ranks share cores.
  double oversubscribed_call = 20e-6;
  /// A byte of a buffer, for each rank: filling, moving and inspecting it.
  double byte = 0.4e-9;

  [[nodiscard]] double of(const Case& c) const;
};

Costs costs_of(const Method& method, const Availability& library);

}  // namespace lockstep::conformance
