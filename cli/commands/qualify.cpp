// lockstep qualify: runs every stage on each method, and writes the report.

#include "suites/qualify/qualify.hpp"

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/support/common_flags.hpp"
#include "cli/support/python.hpp"
#include "cli/support/run_folder.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

qualify::Settings parse_qualify(const Arguments& arguments, CommonFlags& common) {
  Flags flags("lockstep qualify",
              "Checks, times and drills each engine, trains a model, and writes a report.");
  qualify::Settings settings;
  common.add_job(flags);
  common.add_methods(flags, "The methods to qualify (default: each available engine's default)");
  common.add_plugin(flags);
  common.add_out(flags);
  common.add_expect(flags);
  flags.toggle("--full", settings.full, "Every method of each engine; takes longer");
  add_known_bug_flags(flags, settings.known_bugs, settings.strict);
  flags.list("--require", "METHOD", "Qualify these too, and fail if one is unavailable",
             [&](const std::string& name) { settings.required.push_back(name); });
  flags.text("--data", settings.data, "DIR",
             "Training data (default: Debian's Fashion-MNIST, or else synthetic data)");
  flags.parse(arguments);
  for (const std::string& id : common.allowed_by_expectations) conformance::allow(settings.known_bugs, id);
  if (flags.given("--library") && !common.names_methods())
    refuse("--library needs the --method whose library it is");
  settings.job = static_cast<const JobSettings&>(common);
  return settings;
}

std::string_view word_for(qualify::Row::Status status) {
  if (status == qualify::Row::Status::pass) return "pass";
  if (status == qualify::Row::Status::skip) return "skip";
  return status == qualify::Row::Status::allowed ? "WRONG" : "FAIL";
}

qualify::Callbacks printing_to(Progress& progress, int method_width) {
  const auto print_row = [&progress, method_width](const qualify::Row& row) {
    progress.print(fmt::format("{:<6} {:<{}} {:<5} {}", row.stage, row.method, method_width,
                               word_for(row.status), row.text));
  };
  return {.on_progress = [&progress](std::string_view text) { progress.show(text); },
          .on_row = print_row,
          .on_advice = [&progress](std::string_view text) { progress.print(fmt::format("    {}", text)); },
          .on_warning = [&progress](std::string_view text) { progress.warn(text); }};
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
  CommonFlags common;
  const qualify::Settings settings = parse_qualify(arguments, common);
  const std::vector<qualify::Candidate> candidates = qualify::find_candidates(settings);

  RunFolder run("qualify", arguments, common);
  Progress progress;
  qualify::Qualification qualification(settings, candidates, run,
                                       printing_to(progress, settings.full ? 22 : 6));
  qualify::run_stages(qualification);
  progress.print("");
  const qualify::Verdict verdict = qualification.conclude([&] { return run.meets_expectations(progress); });
  for (const std::string& line : verdict.lines) progress.print(line);
  const Status status = run.finish(verdict.passed ? Status::ok : Status::failed, verdict.interrupted);
  write_page(run.folder(), progress);
  return status;
}

}  // namespace lockstep::cli
