// Starts the ranks of a job around an embedded store, and supervises them to their end.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <lockstep/options.hpp>

#include "launch/hosts/cluster.hpp"
#include "lib/deadline.hpp"

namespace lockstep {

class Store;
struct Availability;
struct Method;

/// How a job whose ranks use an ElasticGroup goes on without some of them.
struct Elasticity {
  int min_ranks = 1;
  /// Starts a new worker for each that dies or is frozen.
  bool replace = false;
  /// -1 for no limit.
  int max_resets = -1;
  Seconds wait_for_minimum{60};
  /// A drill turns this off, to wake a frozen worker after the others have dropped it.
  bool kills_frozen = true;
  /// Workers beyond it wait for a place. 0 for no limit.
  int max_ranks = 0;
  /// A program that prints the hosts to run on now, and how often it is asked. It overrides `Job::ranks`.
  std::string discovery;
  Seconds discovery_interval{1};
  /// Where to write what `lockstep join` needs. Without it nobody can join.
  std::string job_file;
  /// Made before this job, by the one that it resumes. Only for what the launcher prints.
  std::int64_t earlier_steps = 0;
};

struct Job {
  /// The program and its arguments.
  std::vector<std::string> command;
  int ranks = 1;
  /// Reaches each rank's Communicator::from_environment().
  Options options;
  /// What the `group` records call the method, if not by its own name.
  std::string method_name;
  /// Bounds the whole job, where `options.timeout` bounds each wait.
  std::optional<Seconds> time_limit;
  /// Between SIGTERM and SIGKILL, when a job that is not elastic is ended.
  Seconds time_to_exit{2};
  std::optional<Elasticity> elastic;
  /// Added to each rank's environment.
  std::vector<std::pair<std::string, std::string>> variables;
  /// Gives each rank a core of its own, if there are enough.
  bool pin = false;
  /// Rank 0 reads our standard input, unless that is a terminal. Otherwise no rank has any.
  bool pass_input = false;

  // These are called on the thread that called run_job. In an elastic job `rank` is the worker's
  // number, which is never used twice and so may pass `ranks`.
  /// What a rank gave to reply(), in that rank's order. reply_handler() makes it.
  std::function<void(int rank, std::string_view encoded)> on_reply;
  /// A line of a rank's output, without its end. By default it is printed with the rank as a label.
  /// What the launcher of an elastic job says comes as from rank -1.
  std::function<void(int rank, bool is_error, std::string_view line)> on_line;
  /// The job's store, before any rank starts. Ranks reach it through LOCKSTEP_STORE and LOCKSTEP_TOKEN.
  std::function<void(const std::shared_ptr<Store>& store)> on_store;

  /// Where it runs. By default, on this host.
  Cluster cluster;
  /// A folder on this host, which gets what ranks on any host write to spooled() paths under it.
  std::string gather;
  /// Files under that folder, which ranks on any host can read at their spooled() paths.
  std::vector<std::string> scatter;
};

struct Outcome {
  /// `unavailable` is for a method that does not load, and for a rank that exits 77.
  enum class Kind : std::uint8_t { finished, failed, timed_out, interrupted, unavailable };
  Kind kind = Kind::finished;
  /// The first cause, as one sentence that names the rank. Empty when it finished.
  std::string cause;
  /// The rank that the cause names, or -1.
  int rank = -1;
  /// That rank's exit status, if it exited; otherwise -1.
  int status = -1;
  /// Where each rank last stood, from Watchdog::set_position. Empty for one that never said.
  std::vector<std::string> positions;
  /// The hosts that never started or were lost. An elastic job may finish all the same.
  std::vector<HostFailure> failed_hosts;
};

/// Returns once no process of the job is left. Refuses a bad job, such as one with an unknown method.
/// SIGINT, SIGTERM and SIGHUP end the job meanwhile, as `interrupted`. A process runs one job at a time,
/// and starts no other child while it does.
Outcome run_job(const Job& given);

/// probe(), for a job of that many ranks on those hosts: not every method can span them.
Availability probe_for_job(const Method& method, const Options& options, int ranks, const Cluster& cluster);

}  // namespace lockstep
