#pragma once

#include "bench/sweep/results.hpp"
#include "collectives/methods/methods.hpp"

namespace lockstep::conformance {

/// For each method of a sweep that failed in a call with a known crash: that bug, and its advice. A sweep's
/// values are too tame for any other kind of known bug. `libraries` has an entry for each method.
std::vector<std::string> name_known_crashes(const bench::SweepResult& result,
                                            const bench::Comparison& comparison,
                                            const std::vector<Availability>& libraries);

}  // namespace lockstep::conformance
