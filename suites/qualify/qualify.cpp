#include "suites/qualify/qualify.hpp"

#include <algorithm>
#include <array>

#include "launch/hosts/gpus.hpp"
#include "launch/job.hpp"
#include "suites/qualify/stages.hpp"

namespace lockstep::qualify {
namespace {

std::vector<Method> methods_to_qualify(const Settings& settings) {
  const JobSettings& job = settings.job;
  std::vector<Method> methods;
  const auto add = [&](const Method& method) {
    if (std::ranges::count(methods, method.name, &Method::name) == 0) methods.push_back(method);
  };
  for (const Method& chosen : job.chosen_methods()) {
    add(chosen);
    if (!settings.full) continue;
    for (const Method& sibling : all_methods(job.options_for(chosen))) {
      if (sibling.engine == chosen.name) add(sibling);
    }
  }
  for (const std::string& name : settings.required) add(find_method(job.options_for({.name = name})));
  return methods;
}

void hosts_stage(Qualification& qualification) {
  qualification.absent_hosts =
      qualification.run.survey_hosts(qualification.settings.job, qualification.callbacks.on_warning);
  for (const HostFailure& host : qualification.absent_hosts)
    qualification.fail_and_record("", describe_failures({host}));
}

/// Keeps the candidates that can run on the hosts that are left.
void methods_stage(Qualification& qualification) {
  const JobSettings& job = qualification.settings.job;
  for (auto& [method, availability, is_required] : qualification.candidates) {
    // The hosts that lacked it may have been rejected since.
    if (method.traits.needs_gpus && job.ranks > 0)
      availability = probe_for_job(method, job.options_for(method), job.ranks, job.cluster);
    qualification.run.describe(method, availability);
    const bool has_room = job.ranks <= most_ranks(availability, job.cluster);
    const std::string reason =
        has_room ? availability.reason : too_few_gpus(availability, job.cluster) + "; lower --ranks";
    // A required method fails as it does in `lockstep check`. Any other is left out of all stages.
    qualification.stage = is_required ? "check" : "all";
    if (availability.available && has_room) {
      qualification.methods.push_back(method);
    } else if (is_required) {
      qualification.fail_and_record(method.name, "required but unavailable: " + reason);
    } else {
      qualification.skip(method.name, reason);
    }
  }
}

struct Stage {
  std::string_view name;
  void (*run)(Qualification& qualification);
  /// Whether it judges methods, and so needs one that is available and a host that is left.
  bool judges_methods = false;
};

constexpr std::array stages{
    Stage{"hosts", hosts_stage},
    Stage{"gpus", gpu_stage},
    Stage{"methods", methods_stage},
    Stage{"links", links_stage},
    Stage{"check", check_stage, /*judges_methods=*/true},
    Stage{"bench", bench_stage, /*judges_methods=*/true},
    Stage{"audit", audit_stage, /*judges_methods=*/true},
    Stage{"train", train_stage, /*judges_methods=*/true},
    Stage{"drill", drill_stage, /*judges_methods=*/true},
};

}  // namespace

std::vector<Candidate> find_candidates(const Settings& settings) {
  const JobSettings& job = settings.job;
  std::vector<Candidate> candidates;
  for (const Method& method : methods_to_qualify(settings)) {
    const Availability availability = probe_for_job(method, job.options_for(method), job.ranks, job.cluster);
    const bool is_required = std::ranges::count(settings.required, method.name) > 0;
    if (!availability.available && job.names_methods() && !is_required && !has_gpu_faults(job, method))
      require_available(method.name, availability);
    candidates.push_back({method, availability, is_required});
  }
  check_training_data(settings);
  return candidates;
}

void run_stages(Qualification& qualification) {
  try {
    for (const Stage& stage : stages) {
      if (stage.judges_methods && (qualification.methods.empty() || qualification.settings.job.ranks == 0))
        continue;
      qualification.stage = stage.name;
      qualification.callbacks.on_progress(stage.name);
      stage.run(qualification);
    }
  } catch (const std::exception& error) {
    qualification.stage = "run";
    if (!qualification.is_interrupted()) qualification.fail_and_record("", error.what());
  }
}

}  // namespace lockstep::qualify
