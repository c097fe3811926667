// What the stages that time methods against each other share.
#pragma once

#include "bench/timing/comparison.hpp"
#include "suites/qualify/qualification.hpp"

namespace lockstep::qualify {

/// Of all available methods, with `budget` for each figure. On a slow machine it makes fewer launches, once
/// `time_for_each` method has passed.
bench::Comparison comparison_of(const Qualification& qualification, Seconds budget, Seconds time_for_each);

/// Adds each method's problems. One that has none, and a first and a last figure, passes with its `summary`.
void add_rows(Qualification& qualification, std::span<const bench::MethodResult> methods,
              const std::vector<std::string>& labels, FunctionRef<std::string(std::size_t method)> summary);

}  // namespace lockstep::qualify
