// A run of `lockstep check`: which methods it checks, for how long, and what it comes to.
#pragma once

#include "suites/common/job_settings.hpp"
#include "suites/common/run_records.hpp"
#include "suites/conformance/check.hpp"

namespace lockstep::conformance {

/// What a run is asked for, besides its JobSettings.
struct RunSettings {
  /// For every method. The run fills in the method, the cluster and the time limit.
  CheckSettings check;
  /// The checks are repeated with new seeds until this has passed, or one fails.
  Seconds soak{0};
  /// Fails a method whose known bug no longer shows.
  bool strict = false;
};

/// `unavailable`: nothing failed, but a method that the user named could not be checked.
enum class RunOutcome : std::uint8_t { passed, failed, unavailable, interrupted };

using Print = std::function<void(const std::string& lines)>;

/// `print` gets each method's summary as it is done, and then the verdict.
RunOutcome run_checks(const JobSettings& job, const RunSettings& settings,
                      const std::vector<Candidate>& methods, RunRecords& records, const Print& print);

}  // namespace lockstep::conformance
