#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/qualify/qualification.hpp"
#include "cli/support/python.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

struct Candidate {
  Method method;
  Availability availability;
};

QualifySettings parse(const Arguments& arguments) {
  Flags flags("lockstep qualify", "Checks and times each engine, trains a model, and writes a report.");
  QualifySettings settings;
  settings.common.add_job(flags);
  settings.common.add_methods(flags, "The methods to qualify (default: each available engine's default)");
  settings.common.add_plugin(flags);
  settings.common.add_out(flags);
  settings.common.add_expect(flags);
  flags.toggle("--full", settings.full, "Every method of each engine; takes longer");
  flags.text("--data", settings.data, "DIR",
             "Training data (default: Debian's Fashion-MNIST, or else synthetic data)");
  flags.parse(arguments);
  if (flags.given("--library") && !settings.common.names_methods()) {
    refuse("--library needs the --method whose library it is");
  }
  return settings;
}

/// A method that the user named must be available.
std::vector<Candidate> find_candidates(const QualifySettings& settings) {
  std::vector<Candidate> candidates;
  for (const Method& method : settings.common.chosen_methods(settings.full)) {
    const Availability availability = probe(method, settings.common.options_for(method));
    if (!availability.available && settings.common.names_methods()) {
      fail(ErrorCode::unsupported, "{} is unavailable: {}", method.name, availability.reason);
    }
    candidates.push_back({method, availability});
  }
  return candidates;
}

void enter(Qualification& qualification, const Candidate& candidate) {
  const auto& [method, availability] = candidate;
  qualification.run.describe(method, availability);
  if (availability.available) {
    qualification.methods.push_back(method);
  } else {
    qualification.skip("all", method.name, availability.reason);
  }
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
  const QualifySettings settings = parse(arguments);
  const std::vector<Candidate> candidates = find_candidates(settings);
  vet_training(settings);

  RunFolder run("qualify", arguments, settings.common.out, settings.common.expect);
  Qualification qualification(settings, run);
  for (const Candidate& candidate : candidates) enter(qualification, candidate);
  check_stage(qualification);
  bench_stage(qualification);
  train_stage(qualification);
  const Status status = qualification.conclude();
  write_page(run.folder(), qualification.progress);
  return status;
}

}  // namespace lockstep::cli
