#include "suites/qualify/qualify.hpp"

#include <algorithm>
#include <array>

#include "launch/hosts/gpus.hpp"
#include "lib/counted.hpp"
#include "lib/text.hpp"
#include "suites/qualify/stages.hpp"

namespace lockstep::qualify {
namespace {

void hosts_stage(Qualification& qualification) {
  qualification.absent_hosts =
      qualification.run.survey_hosts(qualification.settings.job, qualification.callbacks.on_warning);
  for (const HostFailure& host : qualification.absent_hosts)
    qualification.fail_and_record("", describe_failures({host}));
}

/// Keeps the candidates that can run on the hosts that are left.
void methods_stage(Qualification& qualification) {
  const JobSettings& job = qualification.settings.job;
  for (Candidate& method : qualification.candidates) {
    Availability& availability = method.library;
    // The hosts that lacked it may have been rejected since.
    if (method.method.traits.needs_gpus && job.ranks > 0)
      availability = probe_for_job(method.method, method.options, job.ranks, job.cluster);
    qualification.run.describe(method);
    const bool has_room = job.ranks <= most_ranks(availability, job.cluster);
    const std::string reason =
        has_room ? availability.reason : too_few_gpus(availability, job.cluster) + "; lower --ranks";
    // A required method fails as it does in `lockstep check`. Any other is left out of all stages.
    qualification.stage = method.is_required ? "check" : "all";
    if (availability.available && has_room) {
      qualification.methods.push_back(method);
    } else if (method.is_required) {
      qualification.fail_and_record(method.name, "required but unavailable: " + reason);
    } else {
      qualification.skip(method.name, reason);
    }
  }
}

struct Stage {
  std::string_view name;
  void (*run)(Qualification& qualification);
  /// What it does. Empty for one that only prepares the others.
  std::string_view summary;
  /// About how long it takes for each method, with two ranks on two cores. Zero for one that judges hosts.
  int seconds = 0;

  [[nodiscard]] bool is_optional() const { return !summary.empty(); }
  /// Such a stage needs a method that is available, and a host that is left.
  [[nodiscard]] bool judges_methods() const { return seconds > 0; }
};

constexpr std::array stages{
    Stage{"hosts", hosts_stage},
    Stage{"gpus", gpu_stage},
    Stage{"methods", methods_stage},
    Stage{"links", links_stage, "checks and times each pair of hosts"},
    Stage{"rejections", rejected_hosts_stage},
    Stage{"check", check_stage, "holds each collective to a reference", 4},
    Stage{"bench", bench_stage, "times all_reduce", 4},
    Stage{"accumulation", accumulation_stage, "times training against the passes in a step", 4},
    Stage{"audit", audit_stage, "checks accumulated gradients, and that replicas stay equal", 1},
    Stage{"train", train_stage, "times mlp and resnet20, compares exact runs, and trains one to accuracy", 9},
    Stage{"reset", reset_stage, "kills a rank, and times the recovery", 2},
    Stage{"drill", drill_stage, "kills a training job's workers, and checks its weights", 2},
};

bool is_wanted(const Stage& stage, const Settings& settings) {
  return !stage.is_optional() || settings.stages.empty() ||
         std::ranges::count(settings.stages, stage.name) > 0;
}

/// Those that the user is told of.
std::vector<Stage> announced_stages(const Settings& settings) {
  const bool has_links = settings.job.cluster.spreads(settings.job.ranks);
  std::vector<Stage> announced;
  for (const Stage& stage : stages) {
    if (stage.is_optional() && is_wanted(stage, settings) && (stage.judges_methods() || has_links))
      announced.push_back(stage);
  }
  return announced;
}

}  // namespace

std::vector<std::string> optional_stages() {
  std::vector<std::string> names;
  for (const Stage& stage : stages) {
    if (stage.is_optional()) names.emplace_back(stage.name);
  }
  return names;
}

std::vector<Candidate> find_candidates(const Settings& settings) {
  const JobSettings& job = settings.job;
  const std::vector<Candidate> chosen = job.chosen_methods();
  std::vector<Candidate> candidates = job.probed(settings.full ? with_algorithms(chosen) : chosen);
  for (const Candidate& one : candidates) {
    if (!one.library.available && one.is_named && !one.is_required && !has_gpu_faults(job, one))
      one.require_if_named();
  }
  check_training_data(settings);
  return candidates;
}

std::vector<std::string> describe_plan(const Settings& settings, const std::vector<Candidate>& candidates) {
  std::vector<std::string> names;
  std::string ranks = counted(settings.job.ranks, "rank");
  for (const Candidate& one : candidates) {
    if (!one.library.available) continue;
    names.push_back(one.name);
    const bool has_several =
        gpus_per_host(one.library) * std::max<std::size_t>(settings.job.cluster.hosts.size(), 1) > 1;
    if (settings.uses_every_gpu && has_several) ranks = "a rank on each GPU";
  }
  if (names.empty()) return {};
  std::vector<std::string> lines(1);
  std::size_t seconds = 0;
  for (const Stage& stage : announced_stages(settings)) {
    lines.push_back(fmt::format("  {:<12} {}", stage.name, stage.summary));
    seconds += stage.seconds * names.size();
  }
  lines.front() =
      fmt::format("Qualifying {} with {}. On two cores these stages take about {}:", join(names, ", "), ranks,
                  seconds < 90 ? fmt::format("{} s", seconds) : counted((seconds + 30) / 60, "minute"));
  lines.emplace_back();
  return lines;
}

void run_stages(Qualification& qualification) {
  const std::vector<Stage> announced = announced_stages(qualification.settings);
  try {
    for (const Stage& stage : stages) {
      if (stage.judges_methods() && (qualification.methods.empty() || qualification.settings.job.ranks == 0))
        continue;
      qualification.stage = stage.name;
      if (!is_wanted(stage, qualification.settings)) {
        if (stage.judges_methods() || !qualification.settings.job.cluster.hosts.empty())
          qualification.skip("", "--stage left it out");
        continue;
      }
      if (const auto found = std::ranges::find(announced, stage.name, &Stage::name); found != announced.end())
        qualification.place = fmt::format("{}/{}", found - announced.begin() + 1, announced.size());
      qualification.show("");
      stage.run(qualification);
    }
  } catch (const std::exception& error) {
    qualification.stage = "run";
    if (!qualification.is_interrupted()) qualification.fail_and_record("", error.what());
  }
}

}  // namespace lockstep::qualify
