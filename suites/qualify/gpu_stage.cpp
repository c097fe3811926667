#include <fmt/core.h>

#include <algorithm>

#include "launch/host_records.hpp"
#include "launch/hosts/gpus.hpp"
#include "suites/qualify/stages.hpp"

namespace lockstep::qualify {
namespace {

/// GPUs that work, or that are somebody else's, must not pass for tested.
void note_idle_gpus(Qualification& qualification, const std::vector<launch::HostGpus>& hosts,
                    bool are_wanted) {
  for (const launch::HostGpus& it : hosts) {
    if (it.present > 0 && it.usable == 0) {
      return qualification.skip("", fmt::format("{} has NVIDIA GPUs, but this job was given none", it.host));
    }
    if (it.usable > 0 && !are_wanted)
      return qualification.skip("", "none of the methods that were named uses the GPUs");
  }
}

/// Gives each GPU a rank, or else says how many the job leaves idle.
void share_out_gpus(Qualification& qualification, const Candidate& method,
                    const std::vector<launch::HostGpus>& hosts) {
  JobSettings& job = qualification.settings.job;
  if (job.ranks == 0) return;
  const int each =
      gpus_per_host(launch::probe_on_hosts(method.method, method.options, job.ranks, job.cluster));
  int all = each * std::max(static_cast<int>(job.cluster.hosts.size()), 1);
  // One rank would leave the other methods with nothing to move.
  if (qualification.settings.uses_every_gpu && all >= 2) {
    for (HostSlots& host : job.cluster.hosts) host.slots = each;
    job.ranks = std::min(all, max_ranks);
  }
  // Every host gets as many ranks as the one with the fewest GPUs.
  all = std::max(all, launch::count_usable_gpus(hosts, job.cluster));
  if (job.ranks < all)
    qualification.skip(method.name,
                       fmt::format("{} ranks leave {} of {} GPUs idle", job.ranks, all - job.ranks, all));
}

}  // namespace

bool has_gpu_faults(const JobSettings& job, const Candidate& method) {
  if (!method.method.traits.needs_gpus) return false;
  const launch::GpuSurvey survey = launch::survey_gpus(method.options, job.ranks, job.cluster);
  return !launch::find_gpu_faults(survey.hosts, /*all_need_gpus=*/true).empty();
}

void gpu_stage(Qualification& qualification) {
  const JobSettings& job = qualification.settings.job;
  if (job.ranks == 0) return;
  const auto on_gpus = std::ranges::find_if(
      qualification.candidates, [](const Candidate& one) { return one.method.traits.needs_gpus; });
  const bool are_wanted = on_gpus != qualification.candidates.end();
  const Options options = are_wanted ? on_gpus->options : job.options;
  const launch::GpuSurvey survey = launch::survey_gpus(options, job.ranks, job.cluster);
  for (const launch::HostGpus& host : survey.hosts) {
    if (host.present > 0 || host.usable > 0) qualification.run.append(launch::gpu_record(host));
    std::uint64_t& least = qualification.gpu_bytes;
    if (host.free_bytes > 0 && (least == 0 || host.free_bytes < least)) least = host.free_bytes;
  }
  std::vector<HostFailure> faults = launch::find_gpu_faults(survey.hosts, are_wanted);
  const bool is_any_left = faults.size() < survey.hosts.size();
  faults.insert(faults.end(), survey.absent.begin(), survey.absent.end());
  if (faults.empty()) note_idle_gpus(qualification, survey.hosts, are_wanted);

  const bool has_named_hosts = job.cluster.needs_agents(job.ranks);
  std::vector<std::string> names;
  for (const HostFailure& fault : faults) {
    qualification.fail_and_record("", describe_failures({fault}));
    if (has_named_hosts) qualification.rejected_hosts.insert(fault.host);
    names.push_back(fault.host);
  }
  // If all are at fault, the other methods can still be judged on them.
  if (is_any_left) qualification.drop_hosts(names);
  if (are_wanted) share_out_gpus(qualification, *on_gpus, survey.hosts);
}

}  // namespace lockstep::qualify
