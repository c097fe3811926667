#include "suites/qualify/qualification.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <algorithm>
#include <filesystem>

#include "launch/worker.hpp"
#include "lib/fail.hpp"
#include "suites/drills/training/training_drill.hpp"

namespace lockstep::cli {
namespace {

constexpr std::string_view drill_row = "drill row";

// The first seeds kill inside a collective and at an epoch's edge.
drill::Settings short_drill(int ranks) { return {.ranks = std::clamp(ranks, 3, 4), .rounds = 2}; }

/// On this host. Returns the method's row of the table. Its evidence will be found under `folder`.
Record drill_here(drill::TrainingDrill& drill, int ranks, const Options& options, const std::string& folder,
                  const RecordSink& sink) {
  const auto row = [](std::string_view status, const std::string& text) {
    return Record(drill_row).set("status", status).set("text", text);
  };
  const Availability library = probe(find_method(options), options);
  if (!library.available)
    fail(ErrorCode::unsupported, "{} is unavailable: {}", options.method, library.reason);
  if (library.gpus > 0 && library.gpus < ranks)
    return row("skip", fmt::format("it takes {} GPUs on this host, which has {}", ranks, library.gpus));
  std::string findings;
  const drill::Tally tally = drill.run(options, library.recovery, [&](drill::Round round) {
    round.folder = folder / std::filesystem::path(round.folder).filename();
    for (const Record& record : drill::records_of(round)) sink(record);
    if (!round.passed()) findings.append("\n").append(drill::describe(round));
  });
  return row(tally.interrupted ? "interrupted" : tally.passed() ? "pass" : "fail", tally.text() + findings);
}

/// A drill signals its workers itself, so the whole of it moves to the other host, as the one rank of a job.
Record drill_on(const Cluster& cluster, const std::string& host, int ranks, const Options& options,
                const std::string& folder, const RecordSink& sink) {
  Record task = Record().set("ranks", ranks).set("folder", folder).set("method", options.method);
  task.set("plugin", options.plugin).set("library", options.library);
  if (options.timeout) task.set("timeout", options.timeout->count());
  Job job{.command = worker_command(drill_stage_worker_name, task),
          .options = {.method = "tcp", .timeout = options.timeout, .address = options.address},
          .cluster = cluster,
          .gather = folder};
  job.options.tuning = options.tuning;
  job.cluster.hosts = {{host, 1}};
  job.cluster.store.clear();
  Record row;
  job.on_record = [&](int /*rank*/, const Record& record) {
    record.kind() == drill_row ? void(row = record) : sink(record);
  };
  const Outcome outcome = run_job(job);
  if (outcome.kind == Outcome::Kind::interrupted) return row.set("status", "interrupted");
  if (outcome.kind != Outcome::Kind::finished) fail(ErrorCode::aborted, "{}", outcome.cause);
  return row.set("text", fmt::format("on {}, {}", host, row.text("text")));
}

void enter_drill_row(Qualification& qualification, const std::string& method, const Record& row) {
  const std::string status = row.text("status");
  qualification.interrupted = status == "interrupted";
  if (status == "pass") qualification.pass("drill", method, row.text("text"));
  if (status == "fail") qualification.fail("drill", method, row.text("text"));
  if (status == "skip") qualification.skip("drill", method, row.text("text"));
}

/// Empty for this host, unless it was rejected or never was one of the job's.
std::string host_for_drills(const Cluster& cluster) {
  const auto is_local = [&](const HostSlots& host) { return cluster.is_local(host); };
  return cluster.hosts.empty() || std::ranges::any_of(cluster.hosts, is_local) ? "" : cluster.hosts[0].name;
}

}  // namespace

void drill_stage(Qualification& qualification) {
  const CommonFlags& common = qualification.settings.common;
  if (common.ranks == 1) return qualification.skip("drill", "", "one rank has no peer to lose");
  const drill::Settings settings = short_drill(common.ranks);
  const std::string folder = qualification.run.folder() + "/histories/drill";
  const std::string host = host_for_drills(common.cluster);
  const RecordSink sink = qualification.run.sink();
  drill::TrainingDrill drill(settings, folder);
  for (const Method& method : qualification.methods) {
    qualification.attempt("drill", method.name, [&] {
      const Options options = common.options_for(method);
      enter_drill_row(qualification, method.name,
                      host.empty() ? drill_here(drill, settings.ranks, options, folder, sink)
                                   : drill_on(common.cluster, host, settings.ranks, options, folder, sink));
    });
  }
}

void drill_stage_worker(const Record& task) {
  Options options{
      .method = task.text("method"), .plugin = task.text("plugin"), .library = task.text("library")};
  if (task.has("timeout")) options.timeout = Seconds(task.number("timeout"));
  const drill::Settings settings = short_drill(static_cast<int>(task.integer("ranks")));
  // Most of the evidence is removed again and its logs grow, so the agent sees only what is left at the end.
  const std::string kept = spooled(task.text("folder"));
  const std::string scratch = kept + "-in-progress";
  drill::TrainingDrill drill(settings, scratch);
  report(drill_here(drill, settings.ranks, options, task.text("folder"), report));
  if (std::filesystem::exists(scratch)) std::filesystem::rename(scratch, kept);
}

}  // namespace lockstep::cli

#else

namespace lockstep::cli {

void drill_stage(Qualification& qualification) {
  qualification.skip("drill", "", "this build has no models to train");
}

}  // namespace lockstep::cli

#endif
