// Times several methods on the same cases, in short launches that take turns. Small-message times can
// move severalfold from one launch to the next, so one long launch would be precise and wrong.
#pragma once

#include "bench/timing/timer.hpp"
#include "launch/job.hpp"

namespace lockstep::bench {

/// A method, with the build of its library and the settings to time it under.
struct MethodVariant {
  /// What the results call it: the method's name, unless there are several builds or settings of one.
  std::string name;
  Options options;
  std::vector<std::pair<std::string, std::string>> variables;
};

/// Which methods to time, where, and for how long.
struct Comparison {
  [[nodiscard]] bool pins(const MethodVariant& method) const;

  std::vector<MethodVariant> methods;
  int ranks = 2;
  Cluster cluster;
  int launches = 9;
  /// For each case and method, over all launches.
  Seconds budget{0.1};
  /// In each launch. Zero fits them to the budget, from a first launch whose times are not used.
  std::int64_t iterations = 0;
  /// Negative for a tenth of the iterations, and at least one.
  std::int64_t warmups = -1;
  RankAverage average = RankAverage::mean;
  /// Whether to pin the ranks of the methods that gain from it.
  bool pin = true;
  /// Once this has passed and every method has a result, no further round of launches begins.
  std::optional<Seconds> time_limit;
  std::function<void(const std::string& text)> on_progress;
};

/// One method's figures for one case.
struct Series {
  [[nodiscard]] bool has_figure() const { return !launches_us.empty() && wrong.count == 0; }
  /// A few words for a table.
  [[nodiscard]] std::string why_no_figure() const;
  /// The median of the launches.
  [[nodiscard]] double time_us() const;
  /// Whether the median's interval is wider than half of the median.
  [[nodiscard]] bool noisy() const;
  [[nodiscard]] int slowest_rank() const;
  /// Adds the figures to a result record.
  void describe(Record& record) const;

  /// For each launch: the ranks' medians, combined; and the worst of their 99th percentiles.
  std::vector<double> launches_us;
  std::vector<double> p99s_us;
  /// For each rank, its median in each launch.
  std::vector<std::vector<double>> ranks_us;
  std::int64_t iterations = 0;
  WrongValues wrong;
  std::string unsupported;
  bool on_device = false;
};

/// One method's figures for all cases.
struct MethodResult {
  std::string name;
  /// Of its last launch. One that fails is not launched again.
  Outcome outcome;
  std::vector<Series> cases;
};

bool was_interrupted(std::span<const MethodResult> methods);

/// Runs the named worker, which hands `task` to a Launch. An interrupt ends it with the figures so far.
std::vector<MethodResult> run_comparison(const Comparison& comparison, std::string_view worker,
                                         const Record& task, std::size_t cases);

/// A worker's side of one launch: it joins the job, times the cases in order, and reports each.
class Launch {
 public:
  /// Joins the job. `threads` is Options::threads.
  Launch(const Record& task, bool threads);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  Communicator& comm() { return comm_; }
  /// Collective. Times the next case and reports it to the launcher.
  void run(Benchmark& benchmark, const std::string& position, std::int64_t afterwards = 0);
  /// Reports a measurement of the caller's own as the next case.
  void submit(const Measurement& measurement, const std::string& position);
  /// When the launcher began to start this job.
  [[nodiscard]] Clock::time_point launched() const { return launched_; }

 private:
  std::vector<std::int64_t> iterations_;
  std::int64_t warmups_;
  Clock::time_point launched_;
  std::size_t next_case_ = 0;
  Watchdog watchdog_;
  Communicator comm_;
  Timer timer_;
};

}  // namespace lockstep::bench
