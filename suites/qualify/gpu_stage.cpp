#include "suites/qualify/gpu_stage.hpp"

#include "cli/support/host_survey.hpp"
#include "launch/host_records.hpp"
#include "launch/hosts/gpus.hpp"

namespace lockstep::cli {
namespace {

/// GPUs that work, or that are somebody else's, must not pass for tested.
void note_idle_gpus(Qualification& qualification, const std::vector<launch::HostGpus>& hosts,
                    bool are_wanted) {
  for (const launch::HostGpus& it : hosts) {
    if (it.present > 0 && it.usable == 0) {
      return qualification.skip("gpus", "",
                                fmt::format("{} has NVIDIA GPUs, but this job was given none", it.host));
    }
    if (it.usable > 0 && !are_wanted)
      return qualification.skip("gpus", "", "none of the methods that were named uses the GPUs");
  }
}

}  // namespace

bool has_gpu_faults(const CommonFlags& common, const Method& method) {
  if (!needs_gpus(method)) return false;
  const launch::GpuSurvey survey =
      launch::survey_gpus(common.options_for(method), common.ranks, common.cluster);
  return !launch::find_gpu_faults(survey.hosts, /*all_need_gpus=*/true).empty();
}

void gpu_stage(Qualification& qualification, const std::vector<Method>& methods, CommonFlags& common) {
  if (common.ranks == 0) return;
  const auto method = std::ranges::find_if(methods, needs_gpus);
  const bool are_wanted = method != methods.end();
  const Options options = common.options_for(are_wanted ? *method : Method());
  const launch::GpuSurvey survey = launch::survey_gpus(options, common.ranks, common.cluster);
  for (const launch::HostGpus& host : survey.hosts) {
    if (host.present > 0 || host.usable > 0) qualification.run.append(launch::gpu_record(host));
  }
  std::vector<HostFailure> faults = launch::find_gpu_faults(survey.hosts, are_wanted);
  const bool is_any_left = faults.size() < survey.hosts.size();
  faults.insert(faults.end(), survey.absent.begin(), survey.absent.end());
  if (faults.empty()) return note_idle_gpus(qualification, survey.hosts, are_wanted);

  const bool has_named_hosts = common.cluster.needs_agents(common.ranks);
  std::vector<std::string> names;
  for (const HostFailure& fault : faults) {
    qualification.break_down("gpus", "", describe_failures({fault}));
    if (has_named_hosts) qualification.rejected_hosts.insert(fault.host);
    names.push_back(fault.host);
  }
  // If all are at fault, the other methods can still be judged on them.
  if (!is_any_left) return;
  common.ranks = common.cluster.drop_hosts(names, common.ranks);
  qualification.go_on_without(names);
}

}  // namespace lockstep::cli
