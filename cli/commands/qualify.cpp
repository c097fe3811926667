#include <algorithm>
#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/support/host_survey.hpp"
#include "cli/support/python.hpp"
#include "launch/hosts/gpus.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "suites/qualify/gpu_stage.hpp"

namespace lockstep::cli {
namespace {

struct Candidate {
  Method method;
  Availability availability;
};

QualifySettings parse_qualify(const Arguments& arguments) {
  Flags flags("lockstep qualify",
              "Checks, times and drills each engine, trains a model, and writes a report.");
  QualifySettings settings;
  settings.common.add_job(flags);
  settings.common.add_methods(flags, "The methods to qualify (default: each available engine's default)");
  settings.common.add_plugin(flags);
  settings.common.add_out(flags);
  settings.common.add_expect(flags);
  flags.toggle("--full", settings.full, "Every method of each engine; takes longer");
  settings.known.add(flags);
  flags.list("--require", "METHOD", "Qualify these too, and fail if one is unavailable",
             [&](const std::string& name) { settings.required.push_back(name); });
  flags.text("--data", settings.data, "DIR",
             "Training data (default: Debian's Fashion-MNIST, or else synthetic data)");
  flags.parse(arguments);
  for (const std::string& id : settings.common.allowed_by_expectations)
    conformance::allow(settings.known.bugs, id);
  if (flags.given("--library") && !settings.common.names_methods()) {
    refuse("--library needs the --method whose library it is");
  }
  return settings;
}

bool is_required(const QualifySettings& settings, const Method& method) {
  return std::ranges::count(settings.required, method.name) > 0;
}

std::vector<Method> methods_to_qualify(const QualifySettings& settings) {
  const CommonFlags& common = settings.common;
  std::vector<Method> methods;
  const auto add = [&](const Method& method) {
    if (std::ranges::count(methods, method.name, &Method::name) == 0) methods.push_back(method);
  };
  for (const Method& chosen : common.chosen_methods()) {
    add(chosen);
    if (!settings.full) continue;
    for (const Method& sibling : all_methods(common.options_for(chosen))) {
      if (sibling.engine == chosen.name) add(sibling);
    }
  }
  for (const std::string& name : settings.required) add(find_method(common.options_for({.name = name})));
  return methods;
}

/// Throws if one that --method names is unavailable.
std::vector<Candidate> find_candidates(const QualifySettings& settings) {
  std::vector<Candidate> candidates;
  for (const Method& method : methods_to_qualify(settings)) {
    const Availability availability = probe_for_job(method, settings.common.options_for(method),
                                                    settings.common.ranks, settings.common.cluster);
    if (!availability.available && settings.common.names_methods() && !is_required(settings, method) &&
        !has_gpu_faults(settings.common, method)) {
      fail(ErrorCode::unsupported, "{} is unavailable: {}", method.name, availability.reason);
    }
    candidates.push_back({method, availability});
  }
  return candidates;
}

void enter(Qualification& qualification, Candidate candidate) {
  auto& [method, availability] = candidate;
  const CommonFlags& common = qualification.settings.common;
  // The hosts that lacked it may have been rejected since.
  if (needs_gpus(method) && common.ranks > 0)
    availability = probe_for_job(method, common.options_for(method), common.ranks, common.cluster);
  qualification.run.describe(method, availability);
  const bool has_room = common.ranks <= most_ranks(availability, common.cluster);
  const std::string reason =
      has_room ? availability.reason : too_few_gpus(availability, common.cluster) + "; lower --ranks";
  if (availability.available && has_room) {
    qualification.methods.push_back(method);
  } else if (is_required(qualification.settings, method)) {
    qualification.break_down("check", method.name, "required but unavailable: " + reason);
  } else {
    qualification.skip("all", method.name, reason);
  }
}

void run_stages(Qualification& qualification, const std::vector<Candidate>& candidates, CommonFlags& common) {
  const std::vector<HostFailure> absent = survey_hosts(qualification.run, common);
  for (const HostFailure& host : absent) qualification.break_down("hosts", "", describe_failures({host}));
  gpu_stage(qualification, methods_to_qualify(qualification.settings), common);
  for (const Candidate& candidate : candidates) enter(qualification, candidate);
  links_stage(qualification, absent, common);
  if (qualification.methods.empty() || common.ranks == 0) return;
  for (const auto stage : {check_stage, bench_stage, sync_stage, train_stage, drill_stage})
    stage(qualification);
}

/// The verdict stands without the page.
void write_page(const std::string& folder, Progress& progress) {
  progress.show("report");
  const std::string path = std::filesystem::absolute(folder).lexically_normal();
  const PythonResult result = run_python("report", {path});
  const std::filesystem::path page = std::filesystem::path(path) / "report.html";
  if (std::filesystem::exists(page)) return progress.print("Report: " + page.string());
  progress.print("Results are in " + path);
  progress.warn("No page was written: " + result.output);
  progress.warn("Once that is mended, run: " + shell_command({"lockstep", "report", path}));
}

}  // namespace

Status qualify_command(const Arguments& arguments) {
  QualifySettings settings = parse_qualify(arguments);
  const std::vector<Candidate> candidates = find_candidates(settings);
  vet_training(settings);

  RunFolder run("qualify", arguments, settings.common.out, settings.common.expect);
  Qualification qualification(settings, run);
  qualification.attempt("run", "", [&] { run_stages(qualification, candidates, settings.common); });
  const Status status = qualification.conclude();
  write_page(run.folder(), qualification.progress);
  return status;
}

}  // namespace lockstep::cli
