// Asking the hosts that will run the ranks about their GPUs. This host may be a login node, which has none.
#pragma once

#include "launch/survey/host_gpus.hpp"
#include "lib/results/record.hpp"

namespace lockstep::launch {

struct GpuSurvey {
  std::vector<HostGpus> hosts;
  std::vector<HostFailure> absent;
};

/// examine_gpus() on each host of a job of that many ranks. A process asks a host each question once.
GpuSurvey survey_gpus(const Options& options, int ranks, const Cluster& cluster);

/// The `gpus` record, without what the method found.
Record gpu_record(const HostGpus& gpus);
/// What survey_host() answers to the task of survey_gpus().
Record answer_gpu_survey(const Record& task);

/// probe(), but a method that needs GPUs is available if it is on all of the job's hosts that answer, and has
/// the GPUs of the one with the fewest.
Availability probe_on_hosts(const Method& method, const Options& options, int ranks, const Cluster& cluster);

}  // namespace lockstep::launch
