#include "bench/perf/perf.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "bench/perf/output.hpp"
#include "bench/sweep/collective_benchmark.hpp"
#include "bench/timing/no_data.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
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

/// Times and prints the rows. Every rank keeps the same totals, so all exit alike.
class PerfRun {
 public:
  PerfRun(const PerfSettings& settings, ProgramRanks& group, std::span<const Point> points)
      : settings_(settings), group_(group), memory_(group.comm(), points, settings.sweep.mode) {
    if (memory_.comm_stream() != nullptr) group.share_gpu(memory_.comm_stream()->gpu());
  }

  void print(const std::string& text) const {
    if (group_.comm().rank() == 0) print_table(text);
  }

  void add_row(const Point& point) {
    Point in_place = point;
    in_place.in_place = traits_of(point.collective).works_in_place();
    const PerfRow row{point, {measure(point), measure(in_place)}};
    if (!row.halves[0] && !row.halves[1]) return;
    print(perf_row(settings_, row));
    if (!settings_.json_file.empty()) rows_.push_back(row);
  }

  void require_figures() const {
    if (figures_ == 0) fail(ErrorCode::unsupported, "nothing could be timed: {}", *unsupported_.begin());
  }

  [[nodiscard]] PerfTotals totals() const {
    const double mean = busbw_sum_ / static_cast<double>(figures_);
    return {failures_, mean, mean >= 0.9 * settings_.least_bandwidth.value_or(0)};
  }

  [[nodiscard]] std::span<const PerfRow> rows() const { return rows_; }

 private:
  std::optional<PerfFigure> measure(const Point& point) {
    CollectiveBenchmark benchmark(group_.comm(), point, settings_.sweep.mode, memory_);
    std::vector<double> times;
    WrongValues wrong;
    for (const Measurement& rank : group_.measure(benchmark, settings_.repetitions, point.text())) {
      if (!rank.unsupported.empty()) {
        if (unsupported_.insert(rank.unsupported).second)
          print(fmt::format("# Not timed: {}\n", rank.unsupported));
        return std::nullopt;
      }
      wrong.add({rank.wrong.count, fmt::format("rank {}: {}", times.size(), rank.wrong.first)});
      times.push_back(rank.mean_us);
    }
    const double time_us = combine(times, settings_.average);
    ++figures_;
    if (wrong.count > 0) {
      ++failures_;
      print(fmt::format("# Wrong result, so the bandwidth is void: {} ({})\n", point.text(), wrong.first));
      return PerfFigure{.time_us = time_us, .wrong = wrong.count};
    }
    busbw_sum_ += point.bus_bandwidth(time_us);
    return PerfFigure{time_us, point.algorithm_bandwidth(time_us), point.bus_bandwidth(time_us)};
  }

  const PerfSettings& settings_;
  ProgramRanks& group_;
  SweepMemory memory_;
  std::vector<PerfRow> rows_;
  std::set<std::string> unsupported_;
  std::int64_t figures_ = 0;
  std::int64_t failures_ = 0;
  double busbw_sum_ = 0;
};

}  // namespace

bool run_perf(const PerfSettings& settings) {
  prefer_blocking_nccl();
  ProgramRanks group(settings.options);
  const int ranks = group.comm().size();
  settings.sweep.validate(ranks, group.local_ranks());
  const bool prints = group.comm().rank() == 0;
  std::optional<JsonFile> json;
  if (prints && !settings.json_file.empty())
    print_table(fmt::format("# Writing JSON output to {}\n", json.emplace(settings.json_file).path()));
  const std::vector<Point> points = settings.sweep.rows(ranks);

  PerfRun run(settings, group, points);
  if (prints) run.print(perf_header(settings, group));
  for (std::int64_t cycle = 0; settings.cycles == 0 || cycle < settings.cycles; ++cycle) {
    for (const Point& point : points) run.add_row(point);
    run.require_figures();
  }
  if (const auto notice =
          no_data_notice(ranks, std::ranges::any_of(points, &Point::bytes), group.comm().method()))
    run.print("# " + *notice + "\n");
  if (settings.sweep.mode.checks == 0) run.print("# NOT VERIFIED: with -c 0 no value was looked at\n");
  const PerfTotals totals = run.totals();
  // Scripts take the footer's OK for success, so it comes last.
  if (json) json->write(perf_json(settings, group, run.rows(), totals));
  run.print(perf_footer(settings, totals));
  group.wait_for_all();
  return totals.failures == 0 && totals.fast_enough;
}

void perf_worker(const PerfSettings& settings) {
  if (!run_perf(settings)) fail(ErrorCode::aborted, "the test failed");
}

}  // namespace lockstep::bench
