#include "bench/perf/perf.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <filesystem>
#include <set>

#include "bench/perf/output.hpp"
#include "bench/perf/paced_benchmark.hpp"
#include "bench/perf/wider_world.hpp"
#include "bench/timing/no_data.hpp"
#include "collectives/communicator/foreign_launch.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

void print_table(std::string_view text) {
  if (!write_fully(STDOUT_FILENO, printable(text))) fail_system("write the table");
}

/// Opened before the run, so that a bad name costs no time. A file that is never completed is removed.
class JsonFile {
 public:
  explicit JsonFile(const std::string& name) : path_(name) {
    std::error_code absent;
    const auto status = std::filesystem::status(name, absent);
    if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
      // A device or a pipe holds nothing to overwrite. A pipe that nobody reads must not hold us up.
      file_ = Descriptor(open(name.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
      if (file_) fcntl(file_.get(), F_SETFL, 0);
    } else {
      create(name);
    }
    if (!file_) refuse("-J: cannot write '{}': {}", path_, errno_text(errno));
  }
  JsonFile(const JsonFile&) = delete;
  JsonFile& operator=(const JsonFile&) = delete;
  ~JsonFile() {
    if (is_ours_to_remove_) unlink(path_.c_str());
  }

  [[nodiscard]] const std::string& path() const { return path_; }

  void write(const JsonObject& results) {
    // A network file system reports a full quota only when the data is sent.
    if (!write_fully(file_.get(), results.json() + "\n") || (is_ours_to_remove_ && fsync(file_.get()) != 0))
      fail_system("write " + path_);
    is_ours_to_remove_ = false;
  }

 private:
  /// As nccl-tests does, it adds a number to a name that is taken.
  void create(const std::string& name) {
    for (int attempt = 0;; ++attempt) {
      file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
      is_ours_to_remove_ = static_cast<bool>(file_);
      if (file_ || errno != EEXIST) return;
      path_ = fmt::format("{}.{}", name, attempt);
    }
  }

  std::string path_;
  Descriptor file_;
  bool is_ours_to_remove_ = false;
};

std::vector<Point> points_of(const std::vector<PerfSeries>& all) {
  std::vector<Point> points;
  for (const PerfSeries& series : all) points.insert(points.end(), series.begin(), series.end());
  return points;
}

/// Times and prints the rows. Every rank keeps the same totals, so all exit alike.
class PerfRun {
 public:
  PerfRun(const PerfSettings& settings, ProgramRanks& ranks)
      : settings_(settings),
        ranks_(ranks),
        own_(perf_series(settings, ranks.comm().size())),
        shown_(perf_series(settings, ranks.group_sizes().front())),
        memory_(ranks.comm(), points_of(own_), settings.sweep.mode) {
    if (memory_.comm_stream() != nullptr) ranks.share_gpu(memory_.comm_stream()->gpu());
  }

  void print(const std::string& text) const {
    if (ranks_.rank() == 0) print_table(text);
  }

  /// As in nccl-tests, a series has all its cycles before the next begins.
  void add_rows() {
    for (std::size_t series = 0; series < own_.size(); ++series) {
      for (std::int64_t cycle = 0; settings_.cycles == 0 || cycle < settings_.cycles; ++cycle) {
        const std::int64_t figures_before = figures_;
        for (std::size_t row = 0; row < own_[series].size(); ++row)
          add_row(own_[series][row], shown_[series][row]);
        if (figures_ == figures_before) break;
      }
    }
    if (figures_ == 0) fail(ErrorCode::unsupported, "nothing could be timed: {}", *unsupported_.begin());
    const std::vector<Point> points = points_of(shown_);
    const bool has_bytes = std::ranges::any_of(points, &Point::bytes);
    if (const auto notice = no_data_notice(points.front().ranks, has_bytes, ranks_.comm().method()))
      print("# " + *notice + "\n");
  }

  [[nodiscard]] PerfTotals totals() const {
    const double mean = busbw_sum_ / static_cast<double>(figures_);
    return {failures_, mean, mean >= 0.9 * settings_.least_bandwidth.value_or(0)};
  }

  [[nodiscard]] std::span<const PerfRow> rows() const { return rows_; }

 private:
  void add_row(const PerfPoint& own, const PerfPoint& shown) {
    if (own.prescale != 1 && !is_float(own.type)) return note_unsupported("mulsum takes only floats");
    // NCCL has no all-to-all in place, but scripts expect a figure in that half.
    const CollectiveTraits& traits = traits_of(own.collective);
    const bool is_lacking =
        ranks_.comm().device() && traits.planned_as.value_or(own.collective) == Collective::all_to_all;
    const PerfRow row{
        shown, {measure(own, shown, false), measure(own, shown, traits.works_in_place() && !is_lacking)}};
    if (!row.halves[0] && !row.halves[1]) return;
    print(perf_row(settings_, row));
    if (ranks_.rank() == 0 && !settings_.json_file.empty()) rows_.push_back(row);
  }

  void note_unsupported(const std::string& reason) {
    if (unsupported_.insert(reason).second) print(fmt::format("# Not timed: {}\n", reason));
  }

  std::optional<PerfFigure> measure(PerfPoint own, PerfPoint shown, bool in_place) {
    own.in_place = shown.in_place = in_place;
    const std::vector<RankFigures> all = PacedBenchmark::measure(settings_, ranks_, own, memory_);
    std::vector<double> times;
    WrongValues wrong;
    for (const RankFigures& figures : all) {
      const Measurement& rank = figures.measurement;
      if (!rank.unsupported.empty()) {
        note_unsupported(rank.unsupported);
        return std::nullopt;
      }
      wrong.add({rank.wrong.count, fmt::format("rank {}: {}", times.size(), rank.wrong.first)});
      times.push_back(rank.mean_us);
    }
    const double time_us = combine(times, settings_.average);
    PerfFigure figure{.time_us = settings_.columns.cpu_time ? all.front().cpu_us : time_us,
                      .wrong = wrong.count,
                      .iterations_us = iterations_by_process(all)};
    ++figures_;
    if (wrong.count > 0) {
      ++failures_;
      print(fmt::format("# Wrong result, so the bandwidth is void: {} ({})\n", shown.text(), wrong.first));
      return figure;
    }
    figure.busbw = shown.bus_bandwidth(time_us);
    // hypercube_perf counts only the blocks that a rank receives.
    figure.algbw = settings_.is_hypercube ? figure.busbw : shown.algorithm_bandwidth(time_us);
    busbw_sum_ += figure.busbw;
    return figure;
  }

  /// An iteration takes a process as long as it takes its slowest rank.
  [[nodiscard]] std::vector<std::vector<double>> iterations_by_process(
      const std::vector<RankFigures>& all) const {
    std::vector<std::vector<double>> processes;
    for (std::size_t rank = 0; settings_.columns.iterations && rank < all.size(); ++rank) {
      if (rank % settings_.ranks_per_process() == 0) processes.emplace_back();
      keep_longest(processes.back(), all[rank].iterations_us);
    }
    return processes;
  }

  const PerfSettings& settings_;
  ProgramRanks& ranks_;
  /// The rows of this rank's group, and those of rank 0's, which the table shows.
  std::vector<PerfSeries> own_;
  std::vector<PerfSeries> shown_;
  SweepMemory memory_;
  std::vector<PerfRow> rows_;
  std::set<std::string> unsupported_;
  std::int64_t figures_ = 0;
  std::int64_t failures_ = 0;
  double busbw_sum_ = 0;
};

/// Every rank comes to the same answer, so none is left waiting.
void require_possible_groups(const PerfSettings& settings, const ProgramRanks& ranks) {
  const std::vector<int> sizes = ranks.group_sizes();
  const auto [smallest, largest] = std::ranges::minmax(sizes);
  const Sweep& sweep = settings.sweep;
  sweep.validate(smallest, ranks.local_ranks());
  if (has_root(sweep.collective) && sweep.root < 0 && smallest != largest)
    refuse("-r all needs groups of one size, but they have from {} to {} ranks", smallest, largest);
  for (const int size : sizes) {
    if (settings.is_hypercube && !std::has_single_bit(static_cast<unsigned>(size)))
      fail(ErrorCode::unsupported, "a hypercube needs a power of two of ranks, not {}", size);
  }
}

/// As nccl-tests does, it leaves out the sizes that the GPUs have no room for.
void fit_to_gpus(Sweep& sweep, ProgramRanks& ranks) {
  const std::uint64_t own = CommStream::for_worker(ranks.comm()).gpu().properties().free_bytes;
  const std::uint64_t free = std::ranges::min(ranks.all_gather(own));
  // The library takes more once it connects.
  const std::uint64_t reserve = std::min(free / 4, std::uint64_t{5} << 30);
  const std::uint64_t largest = (free - reserve) / (2 * sweep.mode.group);
  if (sweep.range.last <= largest) return;
  sweep.range.last = largest;
  sweep.range.first = std::min(sweep.range.first, largest);
  if (ranks.rank() == 0)
    print_table(fmt::format("# Reducing maxBytes to {} due to memory limitation\n", largest));
}

}  // namespace

bool run_perf(PerfSettings settings) {
  prefer_blocking_nccl();
  const auto group_of = [&](int rank) {
    return settings.split.group_of(rank / settings.ranks_per_process());
  };
  ProgramRanks ranks(settings.options, {group_of, settings.blocking == Blocking::timed_barrier});
  require_possible_groups(settings, ranks);
  if (settings.sweep.mode.place == BufferPlace::device) fit_to_gpus(settings.sweep, ranks);
  std::optional<JsonFile> json;
  if (ranks.rank() == 0 && !settings.json_file.empty())
    print_table(fmt::format("# Writing JSON output to {}\n", json.emplace(settings.json_file).path()));

  PerfRun run(settings, ranks);
  if (ranks.rank() == 0) run.print(perf_header(settings, ranks));
  run.add_rows();
  if (settings.sweep.mode.checks == 0) run.print("# NOT VERIFIED: with -c 0 no value was looked at\n");
  const PerfTotals totals = run.totals();
  // Scripts take the footer's OK for success, so it comes last.
  if (json) json->write(perf_json(settings, ranks, run.rows(), totals));
  run.print(perf_footer(settings, totals));
  ranks.wait_for_all();
  return totals.failures == 0 && totals.fast_enough;
}

void perf_worker(const PerfSettings& settings) {
  PerfSettings own = settings;
  const char* rank_variable =
      environment_variable("LOCKSTEP_RANK") ? "LOCKSTEP_RANK" : "LOCKSTEP_PLUGIN_RANK";
  const int local_rank = detail::launchers_integer(rank_variable, 0, own.ranks_per_process() - 1);
  if (own.options.device) *own.options.device += local_rank;
  if (own.wider.size > 0) WiderWorld::enter(own.wider, local_rank);
  if (!run_perf(std::move(own))) fail(ErrorCode::aborted, "the test failed");
}

}  // namespace lockstep::bench
