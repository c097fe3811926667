// Makes a failing case as small and plain as it can be while it still fails in the same way.
#pragma once

#include <functional>
#include <optional>

#include "suites/conformance/cases/costs.hpp"
#include "suites/conformance/worker/finding.hpp"

namespace lockstep::conformance {

struct Failure {
  Case c;
  Finding finding;
};

/// Runs the candidates in order, and gives those that fail in the same way. It may stop after `enough`.
using Rerun = std::function<std::vector<Failure>(const std::vector<Case>& candidates, std::size_t enough)>;

/// Nothing if the failure does not come back, even when its call is made many times over.
std::optional<Failure> shrink(const Failure& failure, const Costs& costs, const Rerun& rerun);

}  // namespace lockstep::conformance
