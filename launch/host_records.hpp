// What a survey of the hosts leaves in the results.
#pragma once

#include "launch/host_survey.hpp"
#include "lib/results/record.hpp"

namespace lockstep::launch {

Record host_record(const HostInfo& info);
/// The `gpus` record, without what the method found.
Record gpu_record(const HostGpus& gpus);

/// One `group` record for each method and size that has run since the last call.
std::vector<Record> take_group_records(ClusterFacts& facts);

/// A `host_difference` record for each version or tuning variable that is not the same on all hosts.
std::vector<Record> differences_between(const std::vector<HostInfo>& hosts);

}  // namespace lockstep::launch
