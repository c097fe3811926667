#include "bench/reset/resets.hpp"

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

/// One kill, and the recovery from it. `index` counts the methods, and then the peers.
class ResetLaunch {
 public:
  ResetLaunch(const ResetComparison& resets, std::size_t index, int round) : resets_(resets) {
    const Comparison& comparison = resets.comparison;
    // Late enough for warm caches, and at no fixed phase of anybody's polling.
    const int step = 100 + round * 37 % 100;
    job_.cluster = comparison.cluster;
    job_.variables = {{reset_ranks_variable, std::to_string(comparison.ranks)},
                      {reset_victim_variable, std::to_string(round % comparison.ranks)},
                      {reset_step_variable, std::to_string(step)},
                      {reset_bytes_variable, std::to_string(resets.state_bytes)},
                      {reset_log_variable, launch::path_of(log_.get())}};
    // One timeout to start, and one to recover.
    job_.time_limit = 2 * comparison.methods.front().options.timeout.value_or(default_timeout);
    job_.on_line = [this](int rank, bool is_error, std::string_view line) {
      if (rank >= 0 && is_error && !line.empty()) last_error_line_ = line;
    };
    if (index >= comparison.methods.size()) {
      job_.command = {"sh", "-c", resets.peers[index - comparison.methods.size()].command};
      return;
    }
    comparison.methods[index].apply_to(job_);
    job_.command = worker_command(ResetTask{resets.on_device});
    job_.ranks = comparison.ranks;
    job_.elastic = Elasticity{.min_ranks = job_.ranks - 1, .wait_for_minimum = Seconds(0)};
  }

  /// A launch that leaves no valid log has failed, whatever its status.
  std::optional<ResetTiming> run(bool restarts, Outcome& outcome) {
    outcome = restarts ? run_and_restart() : run_job(job_);
    if (outcome.kind == Outcome::Kind::interrupted) return std::nullopt;
    try {
      if (outcome.kind == Outcome::Kind::finished)
        return ResetTiming::from_log(log(), resets_.comparison.ranks);
    } catch (const Error& error) {
      outcome = {Outcome::Kind::failed, error.what()};
    }
    if (!last_error_line_.empty()) outcome.cause += "; last said: " + last_error_line_;
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::string log() const { return read_small_file(launch::path_of(log_.get())).value_or(""); }

  /// The checkpoint is in memory, so the time does not depend on whose disk it is.
  Outcome run_and_restart() {
    const Descriptor checkpoint =
        launch::file_in_memory("checkpoint", std::string(resets_.state_bytes, intact_byte));
    RestartTask task{launch::path_of(checkpoint.get())};
    job_.elastic.reset();
    job_.command = worker_command(task);
    Outcome first = run_job(job_);
    if (first.kind != Outcome::Kind::failed || log().empty()) return first;
    task.first_job_ended = Clock::now();
    job_.command = worker_command(task);
    --job_.ranks;
    last_error_line_.clear();
    return run_job(job_);
  }

  const ResetComparison& resets_;
  Descriptor log_ = launch::file_in_memory("resets", "");
  Job job_;
  std::string last_error_line_;
};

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
    if (on_device && !library.recovery.reforms())
      fail(ErrorCode::unsupported, "{} cannot re-form, and a restart has no state on the GPU", method.name);
  }
  for (const ResetPeer& peer : peers) {
    if (!names.insert(peer.name).second)
      refuse("'{}' is named twice; give each --peer a name of its own", peer.name);
  }
}

ResetResults run_resets(const ResetComparison& resets, const RecordSink& sink) {
  const Comparison& comparison = resets.comparison;
  ResetResults results;
  for (const MethodVariant& method : comparison.methods) {
    results.methods.push_back({method.name, {}, {Series()}});
    results.restarts.push_back(!probe(find_method(method.options), method.options).recovery.reforms());
  }
  for (const ResetPeer& peer : resets.peers) results.methods.push_back({peer.name, {}, {Series()}});
  results.restarts.resize(results.methods.size());
  results.kills.resize(results.methods.size());

  const Deadline deadline(comparison.time_limit.value_or(Deadline::longest));
  for (int round = 0; round < comparison.launches && (round == 0 || !deadline.passed()); ++round) {
    run_round(results.methods, round, [&](std::size_t index) {
      MethodResult& method = results.methods[index];
      if (comparison.on_progress)
        comparison.on_progress(fmt::format("{}, kill {} of {}", method.name, round + 1, comparison.launches));
      const std::optional<ResetTiming> kill =
          ResetLaunch(resets, index, round).run(results.restarts[index], method.outcome);
      if (!kill) return;
      method.cases.front().launches_us.push_back(kill->recovery_ms * 1000);
      results.kills[index].push_back(*kill);
      Record record = kill->record().set("method", method.name).set("state_bytes", resets.state_bytes);
      // How a peer recovers is its own affair.
      if (index < comparison.methods.size())
        record.set("recovery", results.restarts[index] ? "restart" : "in_place");
      if (resets.on_device) record.set("memory", "device");
      if (resets.on_device && resets.state_bytes == 0) record.set("state_bytes", resnet50_bytes());
      sink(record.set("verified", true));
    });
  }
  return results;
}

}  // namespace lockstep::bench
