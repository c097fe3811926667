// lockstep qualify: runs every stage on each method, and writes the report.

#include "suites/qualify/qualify.hpp"

#include <algorithm>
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
              "Checks each method, times its allreduce, training and resets, and writes a report.");
  qualify::Settings settings;
  common.add_job(flags);
  common.add_variants(flags, "The default is all");
  common.add_out(flags);
  common.add_expect(flags);
  const std::vector<std::string> stages = qualify::optional_stages();
  flags.list("--stage", "STAGE", "Only these stages", [&](const std::string& name) {
    if (std::ranges::count(stages, name) == 0)
      refuse("unknown stage '{}'; choose from {}", name, join(stages, ", "));
    settings.stages.push_back(name);
  });
  flags.legend("STAGE", stages);
  flags.toggle("--full", settings.full, "Every method of each engine; takes longer");
  add_known_bug_flags(flags, settings.known_bugs, settings.strict);
  flags.list("--require", "METHOD", "Qualify these too, and fail if one is unavailable",
             [&](const std::string& name) { common.required.push_back(name); });
  flags.text("--data", settings.data, "DIR",
             "Training data (default: Debian's Fashion-MNIST, or else synthetic data)");
  flags.parse(arguments);
  for (const std::string& id : common.allowed_by_expectations) conformance::allow(settings.known_bugs, id);
  if (flags.given("--library") && !common.names_methods())
    refuse("--library needs the --method whose library it is");
  settings.job = static_cast<const JobSettings&>(common);
  settings.uses_every_gpu = !flags.given("--ranks") && !common.cluster.outer;
  return settings;
}

std::string_view word_for(qualify::Row::Status status) {
  if (status == qualify::Row::Status::pass) return "pass";
  if (status == qualify::Row::Status::skip) return "skip";
  return status == qualify::Row::Status::allowed ? "WRONG" : "FAIL";
}

qualify::Callbacks printing_to(Progress& progress, const std::vector<Candidate>& candidates) {
  // One long path should not push every line to the right.
  std::size_t method_width = 0;
  for (const Candidate& one : candidates)
    method_width = std::clamp<std::size_t>(one.name.size(), method_width, 24);
  const auto print_row = [&progress, method_width](const qualify::Row& row) {
    progress.print(fmt::format("{:<12} {:<{}} {:<5} {}", row.stage, row.method, method_width,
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
  const PythonResult result = run_python("report", {path, "--table"});
  const std::filesystem::path page = std::filesystem::path(path) / "report.html";
  if (std::filesystem::exists(page))
    return progress.print(fmt::format("\n{}\n\nReport: {}", result.output, page.string()));
  progress.print("Results are in " + path);
  progress.warn("No page was written: " + result.output);
  progress.warn("Once that is mended, run: " + shell_command({"lockstep", "report", path}));
}

}  // namespace

Status qualify_command(const Arguments& arguments) {
  CommonFlags common;
  const qualify::Settings settings = parse_qualify(arguments, common);
  const std::vector<Candidate> candidates = qualify::find_candidates(settings);

  RunFolder run("qualify", arguments, common);
  Progress progress;
  qualify::Qualification qualification(settings, candidates, run, printing_to(progress, candidates));
  for (const std::string& line : qualify::describe_plan(settings, candidates)) progress.print(line);
  qualify::run_stages(qualification);
  progress.print("");
  const qualify::Verdict verdict = qualification.conclude([&] { return run.meets_expectations(progress); });
  for (const std::string& line : verdict.lines) progress.print(line);
  const Status status = run.finish(verdict.passed ? Status::ok : Status::failed, verdict.interrupted);
  write_page(run.folder(), progress);
  return status;
}

}  // namespace lockstep::cli
