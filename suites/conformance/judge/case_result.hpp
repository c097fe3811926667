// Puts the ranks' results about one case together, and judges what no rank can see alone.
#pragma once

#include "suites/conformance/worker/worker.hpp"

namespace lockstep::conformance {

struct CaseResult {
  std::vector<Finding> findings;
  std::vector<Note> notes;
  /// Why the case was not run.
  std::string skipped;
};

/// Both lists are in rank order.
CaseResult combine_results(const std::vector<RankResult>& results, const std::vector<RankHost>& hosts);

}  // namespace lockstep::conformance
