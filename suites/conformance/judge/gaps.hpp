#pragma once

#include "suites/conformance/cases/sample.hpp"
#include "suites/conformance/worker/worker.hpp"

namespace lockstep::conformance {

/// Says what a sample leaves out. `unsupported` holds the combinations in the scope that the engine lacks.
std::vector<std::string> describe_gaps(const Scope& scope, const MethodProfile& profile,
                                       const std::vector<Support::Entry>& unsupported);

}  // namespace lockstep::conformance
