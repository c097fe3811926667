// Puts the ranks' testimonies about one case together, and judges what no rank can see alone.
#pragma once

#include "suites/conformance/worker/finding.hpp"

namespace lockstep::conformance {

struct Verdict {
  std::vector<Finding> findings;
  std::vector<Note> notes;
  /// Why the case was not run.
  std::string skipped;
};

/// Where a rank runs.
struct Seat {
  std::string host;
  /// Ranks with the same one can compare moments.
  std::string clock;
};

/// Both lists are in rank order.
Verdict verdict_of(const std::vector<Testimony>& testimonies, const std::vector<Seat>& seats);

}  // namespace lockstep::conformance
