// All that a *_perf program is to do.
#pragma once

#include "bench/perf/split.hpp"
#include "bench/sweep/sweep.hpp"
#include "bench/timing/timer.hpp"

namespace lockstep::bench {

/// What follows each iteration. The values are those of -z.
enum class Blocking : std::uint8_t { nothing, timed_barrier, wait, untimed_barrier };

struct PerfOp {
  bool operator==(const PerfOp&) const = default;

  Op op = Op::sum;
  /// "mulsum": a sum whose inputs are first multiplied.
  bool premultiplies = false;
};

/// The table's optional columns.
struct PerfColumns {
  /// -I: how the iterations' times spread, without the first `skipped`.
  bool iterations = false;
  std::int64_t skipped = 0;
  /// -C: the time until the calls have returned, in place of that until they have finished.
  bool cpu_time = false;
  /// -S.
  bool timestamp = false;
};

/// Where the ranks that one of a launcher's processes starts stand among those of all its processes.
struct WiderPlace {
  int first_rank = 0;
  /// Zero if there is no such launcher.
  int size = 0;
  std::string store;
};

/// It is also the task of the ranks that the program starts itself, for -g and -t.
struct PerfSettings {
  static constexpr std::string_view name = "perf";

  /// nccl-tests holds so many in each process. Here each is a child of that process.
  [[nodiscard]] int ranks_per_process() const { return gpus * threads; }

  /// The program's name and its arguments.
  std::vector<std::string> command;
  /// The vendor library that the method loads, if it does.
  std::string library;
  /// Its device is that of a process's first rank.
  Options options;
  Sweep sweep;
  /// They replace the sweep's.
  std::vector<PerfOp> ops{PerfOp()};
  /// The sweep's all_gather is made of exchanges between pairs of ranks.
  bool is_hypercube = false;
  Blocking blocking = Blocking::nothing;
  Repetitions repetitions;
  RankAverage average = RankAverage::mean;
  /// Zero never ends.
  std::int64_t cycles = 1;
  int gpus = 1;
  int threads = 1;
  WiderPlace wider;
  Split split;
  PerfColumns columns;
  /// Empty for none.
  std::string json_file;
  /// The run fails if its mean bus bandwidth is below 90% of this.
  std::optional<double> least_bandwidth;
};

}  // namespace lockstep::bench
