#include "bench/reset/resets.hpp"

#include <sys/mman.h>

#include <climits>
#include <set>

#include "bench/workloads/workloads.hpp"
#include "collectives/methods/methods.hpp"
#include "launch/process/environment.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

/// `index` counts the methods, and then the peers.
Job job_of(const ResetComparison& resets, std::size_t index) {
  const std::vector<MethodVariant>& methods = resets.comparison.methods;
  Job job{.cluster = resets.comparison.cluster};
  if (index < methods.size()) {
    job.command = worker_command(ResetTask{resets.on_device});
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

void ResetComparison::validate() const {
  const int ranks = comparison.ranks;
  if (ranks < 2) refuse("a reset needs a rank to kill and one to survive; raise --ranks");
  if (ranks < 3 && (state_bytes > 0 || on_device))
    refuse("a transfer of state needs two survivors; raise --ranks");
  if (state_bytes > INT_MAX) refuse("--state must be below 2G");
  if (on_device && !peers.empty()) refuse("a --peer has no state on the GPU; leave one out");
  // Each rank receives into a spare copy.
  if (2 * state_bytes * ranks > available_memory()) {
    refuse("{} of state on {} ranks does not fit in memory", format_size(state_bytes), ranks);
  }
  std::set<std::string> names;
  for (const MethodVariant& method : comparison.methods) {
    names.insert(method.name);
    const Availability library = probe(find_method(method.options), method.options);
    if (on_device && library.gpus == 0)
      refuse("{} has no GPU to keep the state on; choose a method that does, such as nccl", method.name);
    if (!library.recovery.reforms()) {
      fail(ErrorCode::unsupported, "{} cannot re-form, since {} {} does not survive a death", method.name,
           library.library, library.version);
    }
  }
  for (const ResetPeer& peer : peers) {
    if (!names.insert(peer.name).second)
      refuse("'{}' is named twice; give each --peer a name of its own", peer.name);
  }
}

ResetResults run_resets(const ResetComparison& resets, const RecordSink& sink) {
  const Comparison& comparison = resets.comparison;
  ResetResults results;
  for (const MethodVariant& method : comparison.methods)
    results.methods.push_back({method.name, {}, {Series()}});
  for (const ResetPeer& peer : resets.peers) results.methods.push_back({peer.name, {}, {Series()}});
  results.kills.resize(results.methods.size());

  for (int round = 0; round < comparison.launches; ++round) {
    run_round(results.methods, round, [&](std::size_t index) {
      MethodResult& method = results.methods[index];
      if (comparison.on_progress)
        comparison.on_progress(fmt::format("{}, kill {} of {}", method.name, round + 1, comparison.launches));
      const std::optional<ResetTiming> kill = launch_and_kill(resets, index, round, method.outcome);
      if (!kill) return;
      method.cases.front().launches_us.push_back(kill->recovery_ms * 1000);
      results.kills[index].push_back(*kill);
      Record record = kill->record().set("method", method.name).set("state_bytes", resets.state_bytes);
      if (resets.on_device) record.set("memory", "device");
      if (resets.on_device && resets.state_bytes == 0) record.set("state_bytes", resnet50_bytes());
      sink(record.set("verified", true));
    });
  }
  return results;
}

}  // namespace lockstep::bench
