// What went wrong for a method in a comparison.
#pragma once

#include <set>

#include "bench/timing/comparison.hpp"

namespace lockstep::bench {

struct Problems {
  /// Wrong results, and a launch that did not finish.
  std::vector<std::string> failures;
  /// Why the method cannot run some cases.
  std::set<std::string> left_out;
};

/// `labels` names the cases.
Problems problems_of(const MethodResult& method, const std::vector<std::string>& labels);

}  // namespace lockstep::bench
