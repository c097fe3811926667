#include "bench/reset/resets.hpp"

#include <sys/mman.h>

#include "bench/reset/device_state.hpp"
#include "collectives/engines/engine.hpp"
#include "launch/process/environment.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::bench {
namespace {

Job job_of(const ResetComparison& resets, std::size_t entrant) {
  const std::vector<Contender>& contenders = resets.comparison.contenders;
  Job job;
  if (entrant < contenders.size()) {
    job.command = worker_command(reset_worker_name, Record().set("on_device", resets.on_device));
    job.ranks = resets.comparison.ranks;
    job.options = contenders[entrant].options;
    job.variables = contenders[entrant].variables;
    job.elastic = Elasticity{.min_ranks = job.ranks - 1, .wait_for_minimum = Seconds(0)};
  } else {
    job.command = {"sh", "-c", resets.peers[entrant - contenders.size()].command};
  }
  // One timeout to start, and one to recover.
  job.time_limit = 2 * contenders.front().options.timeout.value_or(default_timeout);
  return job;
}

/// A launch that leaves no sound log has failed, whatever its status.
std::optional<Kill> launch_and_kill(const ResetComparison& resets, std::size_t entrant, int round,
                                    Outcome& outcome) {
  const Descriptor log(memfd_create("resets", MFD_CLOEXEC));
  if (!log) fail_system("create the log of resets");
  const std::string path = launch::path_of(log.get());
  const int ranks = resets.comparison.ranks;
  // Late enough for warm caches, and at no fixed phase of anybody's polling.
  const int step = 100 + round * 37 % 100;
  Job job = job_of(resets, entrant);
  job.variables.insert(job.variables.end(), {{reset_ranks_variable, std::to_string(ranks)},
                                             {reset_victim_variable, std::to_string(round % ranks)},
                                             {reset_step_variable, std::to_string(step)},
                                             {reset_bytes_variable, std::to_string(resets.state_bytes)},
                                             {reset_log_variable, path}});
  std::string last_words;
  job.on_line = [&](int rank, bool is_error, std::string_view line) {
    if (rank >= 0 && is_error && !line.empty()) last_words = line;
  };
  outcome = run_job(job);
  if (outcome.kind == Outcome::Kind::interrupted) return std::nullopt;
  try {
    if (outcome.kind == Outcome::Kind::finished)
      return Kill::from_log(read_small_file(path).value_or(""), ranks);
  } catch (const Error& error) {
    outcome = {Outcome::Kind::failed, error.what()};
  }
  if (!last_words.empty()) outcome.cause += "; last said: " + last_words;
  return std::nullopt;
}

}  // namespace

ResetResults run_resets(const ResetComparison& resets, const RecordSink& sink) {
  const Comparison& comparison = resets.comparison;
  ResetResults results;
  for (const Contender& contender : comparison.contenders)
    results.method_results.push_back({contender.name, {}, {Series()}});
  for (const ResetPeer& peer : resets.peers) results.method_results.push_back({peer.name, {}, {Series()}});
  const std::size_t entrants = results.method_results.size();
  results.kills.resize(entrants);

  for (int round = 0; round < comparison.launches; ++round) {
    for (std::size_t turn = 0; turn < entrants && !was_interrupted(results.method_results); ++turn) {
      const std::size_t entrant = (turn + static_cast<std::size_t>(round)) % entrants;
      MethodResult& method_result = results.method_results[entrant];
      if (method_result.outcome.kind != Outcome::Kind::finished) continue;
      if (comparison.on_progress)
        comparison.on_progress(
            fmt::format("{}, kill {} of {}", method_result.name, round + 1, comparison.launches));
      const std::optional<Kill> kill = launch_and_kill(resets, entrant, round, method_result.outcome);
      if (!kill) continue;
      method_result.cases.front().launches_us.push_back(kill->recovery_ms * 1000);
      results.kills[entrant].push_back(*kill);
      Record record = kill->record().set("method", method_result.name).set("state_bytes", resets.state_bytes);
      if (resets.on_device) record.set("memory", "device");
      if (resets.on_device && resets.state_bytes == 0) record.set("state_bytes", resnet50_bytes());
      sink(record.set("verified", true));
    }
  }
  return results;
}

}  // namespace lockstep::bench
