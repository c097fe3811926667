#include "suites/qualify/stages.hpp"

#ifdef LOCKSTEP_HAS_MODELS

#include <filesystem>
#include <utility>

#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "suites/drills/training/training_drill.hpp"
#include "suites/qualify/drill_task.hpp"

namespace lockstep::qualify {
namespace {

// The first seeds kill inside a collective and at an epoch's edge.
drill::Settings short_drill(int ranks) { return {.ranks = ranks_to_kill_among(ranks), .rounds = 2}; }

DrillResult drill_here(drill::TrainingDrill& drill, const DrillTask& task, const RecordSink& sink) {
  const Availability library = probe_on_this_host(task.method);
  if (const std::string obstacle = obstacle_on_this_host(library, task.ranks); !obstacle.empty())
    return {Row::Status::skip, obstacle};
  std::string findings;
  const auto rounds = drill.run(task.method, library.recovery, [&](drill::Round round) {
    round.folder = task.folder / std::filesystem::path(round.folder).filename();
    for (const Record& record : drill::records_of(round)) sink(record);
    if (!round.passed()) findings.append("\n").append(drill::describe(round));
  });
  return {rounds.passed() ? Row::Status::pass : Row::Status::fail, rounds.text() + findings,
          rounds.interrupted};
}

DrillResult drill_on(const std::string& host, const Cluster& cluster, DrillTask task,
                     const RecordSink& sink) {
  Job job{.options = {.method = "tcp", .timeout = task.method.options.timeout},
          .cluster = cluster,
          .gather = task.folder};
  // The launcher settles these two for that host, and the drill's workers inherit them.
  job.options.address = std::exchange(task.method.options.address, "");
  job.options.tuning = std::exchange(task.method.options.tuning, "");
  job.command = worker_command(task);
  job.cluster.hosts = {{host, 1}};
  job.cluster.store.clear();
  DrillResult result;
  job.on_reply = reply_handler<DrillTask>([&](int /*rank*/, const Record& record) { sink(record); },
                                          [&](int /*rank*/, const DrillResult& last) { result = last; });
  const Outcome outcome = run_job(job);
  if (outcome.kind == Outcome::Kind::interrupted) return {.interrupted = true};
  if (outcome.kind != Outcome::Kind::finished) fail(ErrorCode::aborted, "{}", outcome.cause);
  result.text = fmt::format("on {}, {}", host, result.text);
  return result;
}

}  // namespace

void drill_stage(Qualification& qualification) {
  const JobSettings& job = qualification.settings.job;
  if (job.ranks == 1) return qualification.skip("", "one rank has no peer to lose");
  drill::Settings settings = short_drill(job.ranks);
  settings.cluster.facts = job.cluster.facts;
  const std::string folder = qualification.run.folder() + "/histories/drill";
  const std::string host = host_for_kills(job.cluster);
  const RecordSink sink = qualification.run.sink();
  drill::TrainingDrill drill(settings, folder);
  for (const Candidate& method : qualification.methods) {
    qualification.attempt(method.name, [&] {
      const DrillTask task{settings.ranks, method, folder};
      const DrillResult result =
          host.empty() ? drill_here(drill, task, sink) : drill_on(host, job.cluster, task, sink);
      qualification.interrupted = result.interrupted;
      if (!result.interrupted) qualification.add_row(method.name, result.status, result.text);
    });
  }
}

void drill_stage_worker(const DrillTask& task) {
  // Most rounds' files are removed again and their logs grow, so the agent sees only what is left at the end.
  const std::string kept = spooled(task.folder);
  const std::string scratch = kept + "-in-progress";
  drill::TrainingDrill drill(short_drill(task.ranks), scratch);
  reply<DrillTask>(drill_here(drill, task, [](const Record& record) { reply<DrillTask>(record); }));
  if (std::filesystem::exists(scratch)) std::filesystem::rename(scratch, kept);
}

}  // namespace lockstep::qualify

#else

namespace lockstep::qualify {

void drill_stage(Qualification& qualification) {
  qualification.skip("", "this build has no models to train");
}

}  // namespace lockstep::qualify

#endif
