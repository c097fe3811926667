#include "suites/audit/audit.hpp"

#include <algorithm>
#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/support/run_folder.hpp"
#include "lib/fail.hpp"

namespace lockstep::cli {
namespace {

std::vector<audit::Report> audit_all(const std::vector<std::string>& folders, audit::Settings settings) {
  std::vector<std::string> jobs;
  for (const std::string& folder : folders)
    std::ranges::move(audit::find_jobs(folder), std::back_inserter(jobs));
  const std::string reference = settings.reference;
  Progress progress;
  std::vector<audit::Report> reports;
  for (const std::string& job : jobs) {
    settings.progress = [&](std::int64_t step) {
      if (step % 1000 == 999) progress.show(fmt::format("{}: step {}", job, step + 1));
    };
    // The reference may lie among the jobs that are held to it.
    std::error_code absent;
    const bool is_reference = jobs.size() > 1 && std::filesystem::equivalent(job, reference, absent);
    settings.reference = is_reference ? "" : reference;
    const audit::Report& report = reports.emplace_back(audit::audit_job(job, settings));
    progress.print(audit::describe(report));
    for (const audit::Verdict& verdict : report.verdicts) progress.print(audit::describe(verdict));
  }
  return reports;
}

}  // namespace

Status audit_command(const Arguments& arguments) {
  Flags flags("lockstep audit", "Judges the histories that a training job left.");
  std::vector<std::string> folders;
  audit::Settings settings;
  CommonFlags common;
  flags.words("DIR...", folders, "Folders to search. Each folder that holds histories is one job");
  flags.text("--reference", settings.reference, "DIR", "A job whose trajectory these must share");
  flags.integer(
      "--steps", settings.steps, 1, Flags::unlimited,
      fmt::format("Compare only this many steps with the reference (default: all if both runs are exact, "
                  "or else {} steps' losses and norms)",
                  audit::Settings::default_float_steps));
  flags.number("--tolerance", settings.tolerance, 0,
               "How far a float run's losses and norms may be from the reference's, as a fraction");
  flags.toggle("--unfinished", settings.unfinished,
               "Judge a job as far as it got, though it is still running, stopped early or was begun anew");
  flags.toggle(
      "--same-order", settings.same_order,
      "The job is meant to take its samples in one order in every epoch, though that looks shuffled");
  flags.text("--out", common.out, "DIR",
             "Also write the verdicts to DIR/results.jsonl, for `lockstep report`");
  flags.needs("--steps", "--reference");
  flags.needs("--tolerance", "--reference");
  flags.parse(arguments);
  if (folders.empty()) refuse("give the folder that a job wrote its histories to: lockstep audit DIR");
  if (settings.tolerance >= 1) refuse("--tolerance is a fraction below 1, such as 0.01 for 1%");

  const std::vector<audit::Report> reports = audit_all(folders, settings);
  const Status status = std::ranges::all_of(reports, &audit::Report::passed) ? Status::ok : Status::failed;
  if (common.out.empty()) return status;
  RunFolder run("audit", arguments, common);
  for (const audit::Report& report : reports) {
    for (const Record& record : audit::records_of(report)) run.append(record);
  }
  return run.finish(status);
}

}  // namespace lockstep::cli
