// The first thing that a run does with its hosts.
#pragma once

#include <functional>

#include "suites/common/job_settings.hpp"
#include "suites/common/run_records.hpp"

namespace lockstep {

/// Records what each host has, and records and warns of how they differ. Those that do not answer are
/// returned, and taken out of `job.cluster`, and their ranks out of `job.ranks`, which is 0 if none is left.
std::vector<HostFailure> record_hosts(RunRecords& run, JobSettings& job,
                                      const std::function<void(std::string_view)>& warn);

}  // namespace lockstep
