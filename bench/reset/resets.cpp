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

Job job_of(const ResetComparison& resets, std::size_t index) {
  const std::vector<MethodVariant>& methods = resets.comparison.methods;
  Job job;
  if (index < methods.size()) {
    job.command = worker_command(reset_worker_name, Record().set("on_device", resets.on_device));
    job.ranks = resets.comparison.ranks;
    job.options = methods[index].options;
    job.variables = methods[index].variables;
    job.elastic = Elasticity{.min_ranks = job.ranks - 1, .wait_for_minimum = Seconds(0)};
  } else {
    job.command = {"sh", "-c", resets.peers[index - methods.size()].command};
  }
  // One timeout to start, and one to recover.
  job.time_limit = 2 * methods.front().options.timeout.value_or(default_timeout);
  return job;
}

/// A launch that leaves no valid log has failed, whatever its status.
std::optional<ResetTiming> launch_and_kill(const ResetComparison& resets, std::size_t index, int round,
                                           Outcome& outcome) {
  const Descriptor log(memfd_create("resets", MFD_CLOEXEC));
  if (!log) fail_system("create the log of resets");
  const std::string path = launch::path_of(log.get());
  const int ranks = resets.comparison.ranks;
  // Late enough for warm caches, and at no fixed phase of anybody's polling.
  const int step = 100 + round * 37 % 100;
  Job job = job_of(resets, index);
  job.variables.insert(job.variables.end(), {{reset_ranks_variable, std::to_string(ranks)},
                                             {reset_victim_variable, std::to_string(round % ranks)},
                                             {reset_step_variable, std::to_string(step)},
                                             {reset_bytes_variable, std::to_string(resets.state_bytes)},
                                             {reset_log_variable, path}});
  std::string last_error_line;
  job.on_line = [&](int rank, bool is_error, std::string_view line) {
    if (rank >= 0 && is_error && !line.empty()) last_error_line = line;
  };
  outcome = run_job(job);
  if (outcome.kind == Outcome::Kind::interrupted) return std::nullopt;
  try {
    if (outcome.kind == Outcome::Kind::finished)
      return ResetTiming::from_log(read_small_file(path).value_or(""), ranks);
  } catch (const Error& error) {
    outcome = {Outcome::Kind::failed, error.what()};
  }
  if (!last_error_line.empty()) outcome.cause += "; last said: " + last_error_line;
  return std::nullopt;
}

}  // namespace

ResetResults run_resets(const ResetComparison& resets, const RecordSink& sink) {
  const Comparison& comparison = resets.comparison;
  ResetResults results;
  for (const MethodVariant& method : comparison.methods)
    results.methods.push_back({method.name, {}, {Series()}});
  for (const ResetPeer& peer : resets.peers) results.methods.push_back({peer.name, {}, {Series()}});
  const std::size_t count = results.methods.size();
  results.kills.resize(count);

  for (int round = 0; round < comparison.launches; ++round) {
    for (std::size_t turn = 0; turn < count && !was_interrupted(results.methods); ++turn) {
      const std::size_t index = (turn + static_cast<std::size_t>(round)) % count;
      MethodResult& method = results.methods[index];
      if (method.outcome.kind != Outcome::Kind::finished) continue;
      if (comparison.on_progress)
        comparison.on_progress(fmt::format("{}, kill {} of {}", method.name, round + 1, comparison.launches));
      const std::optional<ResetTiming> kill = launch_and_kill(resets, index, round, method.outcome);
      if (!kill) continue;
      method.cases.front().launches_us.push_back(kill->recovery_ms * 1000);
      results.kills[index].push_back(*kill);
      Record record = kill->record().set("method", method.name).set("state_bytes", resets.state_bytes);
      if (resets.on_device) record.set("memory", "device");
      if (resets.on_device && resets.state_bytes == 0) record.set("state_bytes", resnet50_bytes());
      sink(record.set("verified", true));
    }
  }
  return results;
}

}  // namespace lockstep::bench
