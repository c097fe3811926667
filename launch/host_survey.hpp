// What a command asks of its hosts before it starts: whether each answers, and what it has.
#pragma once

#include "launch/job.hpp"

namespace lockstep::launch {

struct HostSurvey {
  /// Those that answered, in order, and the answer of each.
  Cluster present;
  std::vector<Record> records;
  std::vector<HostFailure> absent;
};

/// Has each host run survey_host on the task, which the program must have under the name `survey_worker`.
/// Throws if it is interrupted.
HostSurvey ask_each_host(const Cluster& cluster, const Options& options, const Record& task);
/// Also asks each host which library it would load for each of the methods.
HostSurvey survey_hosts(const Cluster& cluster, const Options& options,
                        const std::vector<std::string>& methods);

inline constexpr std::string_view survey_worker = "survey";
void survey_host(const Record& task);

/// A `host_difference` record for each version or tuning variable that is not the same on all hosts.
std::vector<Record> differences_between(const std::vector<Record>& hosts);

}  // namespace lockstep::launch
