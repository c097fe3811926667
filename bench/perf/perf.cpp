#include "bench/perf/perf.hpp"

#include <fcntl.h>

#include <set>

#include "bench/perf/output.hpp"
#include "bench/sweep/point_trial.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"

namespace lockstep::bench {
namespace {

/// As nccl-tests does, it adds a number to a name that is taken.
Descriptor create_json_file(const std::string& name) {
  std::string path = name;
  for (int attempt = 0;; ++attempt) {
    Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file) {
      fmt::print("# Writing JSON output to {}\n", path);
      return file;
    }
    if (errno != EEXIST) refuse("-J: cannot write '{}': {}", path, errno_text(errno));
    path = fmt::format("{}.{}", name, attempt);
  }
}

/// Every rank keeps the same totals, so all exit alike.
class PerfRun {
 public:
  PerfRun(const PerfSettings& settings, World& world, std::span<const Point> points)
      : settings_(settings), world_(world), arena_(world.comm(), points, settings.sweep.mode) {
    if (arena_.lane() != nullptr) world.introduce(arena_.lane()->gpu());
  }

  void print(const std::string& text) const {
    if (world_.comm().rank() == 0) fmt::print("{}", text);
  }

  void add_row(const Point& point) {
    Point in_place = point;
    in_place.in_place = has_in_place_form(point.collective);
    const PerfRow row{point, {measure(point), measure(in_place)}};
    if (!row.halves[0] && !row.halves[1]) return;
    print(perf_row(settings_, row));
    if (!settings_.json_file.empty()) rows_.push_back(row);
  }

  void require_figures() const {
    if (figures_ == 0) fail(ErrorCode::unsupported, "nothing could be timed: {}", *objections_.begin());
  }

  [[nodiscard]] PerfTotals totals() const {
    const double mean = busbw_sum_ / static_cast<double>(figures_);
    return {failures_, mean, mean >= 0.9 * settings_.least_bandwidth.value_or(0)};
  }

  [[nodiscard]] std::span<const PerfRow> rows() const { return rows_; }

 private:
  std::optional<PerfFigure> measure(const Point& point) {
    PointTrial trial(world_.comm(), point, settings_.sweep.mode, arena_);
    std::vector<double> times;
    WrongValues wrong;
    for (const Measurement& rank : world_.measure(trial, settings_.repetitions, point.text())) {
      if (!rank.unsupported.empty()) {
        if (objections_.insert(rank.unsupported).second)
          print(fmt::format("# Not timed: {}\n", rank.unsupported));
        return std::nullopt;
      }
      wrong.add({rank.wrong.count, fmt::format("rank {}: {}", times.size(), rank.wrong.first)});
      times.push_back(rank.mean_us);
    }
    const double time_us = combine(times, settings_.across);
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
  World& world_;
  Arena arena_;
  std::vector<PerfRow> rows_;
  std::set<std::string> objections_;
  std::int64_t figures_ = 0;
  std::int64_t failures_ = 0;
  double busbw_sum_ = 0;
};

}  // namespace

bool run_perf(const PerfSettings& settings, World& world) {
  const int ranks = world.comm().size();
  settings.sweep.validate(ranks, world.local_ranks());
  const bool prints = world.comm().rank() == 0;
  const Descriptor json =
      prints && !settings.json_file.empty() ? create_json_file(settings.json_file) : Descriptor();
  const std::vector<Point> points = settings.sweep.rows(ranks);

  PerfRun run(settings, world, points);
  if (prints) run.print(perf_header(settings, world));
  for (std::int64_t cycle = 0; settings.cycles == 0 || cycle < settings.cycles; ++cycle) {
    for (const Point& point : points) run.add_row(point);
    run.require_figures();
  }
  const PerfTotals totals = run.totals();
  run.print(perf_footer(settings, totals));
  if (json && !write_fully(json.get(), perf_json(settings, world, run.rows(), totals).json() + "\n")) {
    fail_system("write " + settings.json_file);
  }
  world.wait_for_all();
  return totals.failures == 0 && totals.fast_enough;
}

}  // namespace lockstep::bench
