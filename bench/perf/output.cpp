#include "bench/perf/output.hpp"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <cmath>
#include <ctime>

#include "bench/timing/statistics.hpp"
#include "lib/collective_table.hpp"

namespace lockstep::bench {
namespace {

std::string_view type_name(DataType type) {
  if (type == DataType::float16) return "half";
  if (type == DataType::float32) return "float";
  if (type == DataType::float64) return "double";
  if (type == DataType::float8_e4m3) return "f8e4m3";
  return type == DataType::float8_e5m2 ? "f8e5m2" : name_of(type);
}

int root_of(const Point& point) { return has_root(point.collective) ? point.root : -1; }

/// With as many of two decimals as fit.
std::string in_width(double value, std::size_t width) {
  for (const int decimals : {2, 1, 0}) {
    std::string text = fmt::format("{:.{}f}", value, decimals);
    if (text.size() <= width) return text;
  }
  return fmt::format("{:.1e}", value);
}

/// The iterations of one figure, each as long as it took the slowest process.
struct Spread {
  Spread(const PerfFigure& figure, std::int64_t skipped) {
    for (const std::vector<double>& process : figure.iterations_us) keep_longest(all, process);
    sorted.assign(all.begin() + skipped, all.end());
    std::ranges::sort(sorted);
    average = mean(sorted);
    for (const double time : sorted) deviation += (time - average) * (time - average);
    deviation = std::sqrt(deviation / static_cast<double>(sorted.size()));
  }

  [[nodiscard]] double deviation_percent() const { return average > 0 ? 100 * deviation / average : 0; }

  std::vector<double> all;
  /// This and what follows leave out the skipped ones.
  std::vector<double> sorted;
  double average = 0;
  double deviation = 0;
};

using Cells = std::array<std::string, 4>;

/// Half of a line of the table. The second cells are shown only with -I.
std::string half_line(const PerfSettings& settings, const Cells& cells, const Cells& spread) {
  const std::string text =
      fmt::format("  {:>7}  {:>6}  {:>6}  {:>6}", cells[0], cells[1], cells[2], cells[3]);
  return settings.columns.iterations ? text + fmt::format("  {:>7}", fmt::join(spread, "  ")) : text;
}

std::string half_text(const PerfSettings& settings, const std::optional<PerfFigure>& figure) {
  Cells spread_cells{"N/A", "N/A", "N/A", "N/A"};
  if (!figure) return half_line(settings, spread_cells, spread_cells);
  if (settings.columns.iterations) {
    const Spread spread(*figure, settings.columns.skipped);
    spread_cells = {in_width(spread.sorted.front(), 7), in_width(spread.sorted.back(), 7),
                    in_width(percentile(spread.sorted, 0.99), 7), in_width(spread.deviation_percent(), 7)};
  }
  return half_line(settings,
                   {in_width(figure->time_us, 7), in_width(figure->algbw, 6), in_width(figure->busbw, 6),
                    settings.sweep.mode.checks > 0 ? std::to_string(figure->wrong) : "N/A"},
                   spread_cells);
}

/// The last column, which is empty without -S.
std::string timestamp_cell(const PerfSettings& settings, std::string_view text) {
  return settings.columns.timestamp ? fmt::format("{:>21}", text) : "";
}

std::string heading_lines(const PerfSettings& settings) {
  constexpr std::string_view columns = "# {:>10}  {:>12}  {:>8}  {:>6}  {:>6}{}{}{}\n";
  const std::string names =
      half_line(settings, {settings.columns.cpu_time ? "cputime" : "time", "algbw", "busbw", "#wrong"},
                {"i_min", "i_max", "i_p99", "i_cv%"});
  const std::string units =
      half_line(settings, {"(us)", "(GB/s)", "(GB/s)", ""}, {"(us)", "(us)", "(us)", "(%)"});
  return (settings.columns.iterations ? fmt::format("#\n#{:>95}{:>58}\n", "out-of-place (+ per-iteration)",
                                                    "in-place (+ per-iteration)")
                                      : fmt::format("#\n#{:>74}{:>31}\n", "out-of-place", "in-place")) +
         fmt::format(columns, "size", "count", "type", "redop", "root", names, names,
                     timestamp_cell(settings, "timestamp")) +
         fmt::format(columns, "(B)", "(elements)", "", "", "", units, units, "");
}

std::string settings_lines(const PerfSettings& settings, const ProgramRanks& group) {
  const SizeRange& range = settings.sweep.range;
  const Mode& mode = settings.sweep.mode;
  const std::string step =
      range.factor > 1 ? fmt::format("{:g}(factor)", range.factor) : fmt::format("{}(bytes)", range.step);
  std::string text = fmt::format(
      "# nThread {} nGpus {} minBytes {} maxBytes {} step: {} warmup iters: {} iters: {} agg iters: {} "
      "validation: {} graph: {} unalign: {}\n",
      settings.threads, settings.gpus, range.first, range.last, step, settings.repetitions.warmups,
      settings.repetitions.timed, mode.group, mode.checks, mode.graph_launches, mode.misalignment);
  // In the order of the enum.
  constexpr std::array blocking{"", "wait and barrier after each iteration; time includes barrier",
                                "wait after each iteration, no barrier",
                                "wait and barrier after each iteration; time excludes barrier"};
  if (settings.blocking != Blocking::nothing)
    text += fmt::format("# Blocking Enabled: {}\n", blocking.at(static_cast<std::size_t>(settings.blocking)));
  if (settings.columns.iterations) {
    text += fmt::format(
        "# Per-Iteration Report: i_* uses each iteration's slowest rank, and skips the first {}\n",
        settings.columns.skipped);
  }
  text += fmt::format("# {} memory, {} and {}; pacing {}\n",
                      mode.place == BufferPlace::device ? "Device" : "Host", mode.buffers(),
                      mode.shared ? mode.memory() : "private", mode.pacing());
  if (!traits_of(settings.sweep.collective).works_in_place())
    text += "# This has no in-place form: both halves use separate buffers\n";
  if (group.oversubscribed()) text += "# Oversubscribed: this host has more ranks than cores\n";
  return text;
}

JsonObject json_spread(const PerfFigure& figure, std::int64_t skipped) {
  std::vector<std::string> lists;
  for (const std::vector<double>& times : figure.iterations_us)
    lists.push_back(fmt::format("[{}]", fmt::join(times, ",")));
  // A JsonObject takes lists of lists only as text.
  JsonObject object = JsonObject::parse(
      lists.size() > 1 ? fmt::format(R"({{"per_process_max_times_us":[{}]}})", fmt::join(lists, ",")) : "{}");
  const Spread spread(figure, skipped);
  return object.set("skipped_iterations", skipped)
      .set("min_us", spread.sorted.front())
      .set("max_us", spread.sorted.back())
      .set("avg_us", spread.average)
      .set("p50_us", spread.sorted[spread.sorted.size() / 2])
      .set("p95_us", percentile(spread.sorted, 0.95))
      .set("p99_us", percentile(spread.sorted, 0.99))
      .set("stdev_us", spread.deviation)
      .set("cv_pct", spread.deviation_percent())
      .set("times_us", spread.all);
}

JsonObject json_row(const PerfSettings& settings, const PerfRow& row) {
  JsonObject object;
  object.set("size", row.point.bytes())
      .set("count", row.point.count)
      .set("type", type_name(row.point.type))
      .set("redop", row.point.label)
      .set("root", fmt::format("{:6}", root_of(row.point)))
      .set("actual_iterations", settings.repetitions.timed);
  for (const bool in_place : {false, true}) {
    const std::optional<PerfFigure>& figure = row.halves[in_place ? 1 : 0];
    if (!figure) continue;
    // NaN is written as null.
    const double wrong = settings.sweep.mode.checks > 0 ? static_cast<double>(figure->wrong) : std::nan("");
    const std::string half = in_place ? "in_place" : "out_of_place";
    object.set(half, JsonObject()
                         .set(settings.columns.cpu_time ? "cpu_time" : "time", figure->time_us)
                         .set("alg_bw", figure->algbw)
                         .set("bus_bw", figure->busbw)
                         .set("nwrong", wrong));
    if (settings.columns.iterations)
      object.set(half + "_per_iter", json_spread(*figure, settings.columns.skipped));
  }
  return object;
}

JsonObject json_config(const PerfSettings& settings, const ProgramRanks& group) {
  std::vector<JsonObject> devices;
  // nccl-tests lists only each process's first.
  for (std::size_t rank = 0; rank < group.ranks().size(); rank += settings.ranks_per_process()) {
    const ProgramRanks::RankInfo& info = group.ranks()[rank];
    devices.push_back(JsonObject()
                          .set("rank", rank)
                          .set("group", info.group)
                          .set("pid", info.pid)
                          .set("hostname", info.host)
                          .set("device", info.gpu)
                          .set("device_hex", info.bus)
                          .set("device_info", info.model));
  }
  const Sweep& sweep = settings.sweep;
  JsonObject config;
  config.set("nthreads", settings.threads)
      .set("ngpus", settings.gpus)
      .set("minimum_bytes", sweep.range.first)
      .set("maximum_bytes", sweep.range.last)
      .set("warmup_iters", settings.repetitions.warmups)
      .set("iterations", settings.repetitions.timed)
      .set("aggregated_iterations", sweep.mode.group)
      .set("validation", sweep.mode.checks)
      .set("graph", sweep.mode.graph_launches)
      .set("blocking_collectives", sweep.mode.back_to_back ? "false" : "true")
      .set("per_iter_timing", settings.columns.iterations ? "true" : "false")
      .set("per_iter_skip", settings.columns.skipped)
      .set("devices", devices);
  return sweep.range.factor > 1 ? config.set("step_factor", sweep.range.factor)
                                : config.set("step_bytes", sweep.range.step);
}

}  // namespace

void keep_longest(std::vector<double>& longest, std::span<const double> times) {
  longest.resize(times.size());
  for (std::size_t i = 0; i < times.size(); ++i) longest[i] = std::max(longest[i], times[i]);
}

std::string perf_header(const PerfSettings& settings, ProgramRanks& group) {
  std::string text = fmt::format("# Lockstep {} method {}\n", LOCKSTEP_VERSION, group.comm().method());
  if (!settings.library.empty()) text += fmt::format("# Library {}\n", settings.library);
  text += fmt::format("# Collective test starting: {}\n", settings.command.front());
  text += settings_lines(settings, group) + "#\n# Using devices\n";
  int rank = 0;
  for (const ProgramRanks::RankInfo& info : group.ranks()) {
    text += fmt::format("#  Rank {:2} Group {:2} Pid {:6} on {:>10} device {:2} [{}] {}\n", rank++,
                        info.group, info.pid, info.host, info.gpu, info.bus, info.model);
  }
  return text + heading_lines(settings);
}

std::string perf_row(const PerfSettings& settings, const PerfRow& row) {
  return fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}{}\n", row.point.bytes(), row.point.count,
                     type_name(row.point.type), row.point.label, root_of(row.point),
                     half_text(settings, row.halves[0]), half_text(settings, row.halves[1]),
                     timestamp_cell(settings, fmt::format("{:%F %T}", fmt::localtime(std::time(nullptr)))));
}

std::string perf_footer(const PerfSettings& settings, const PerfTotals& totals) {
  const auto verdict = [](bool good) { return good ? "OK" : "FAILED"; };
  return fmt::format(
      "# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g} {}\n#\n# Collective test concluded: "
      "{}\n#\n",
      totals.failures, verdict(totals.failures == 0), totals.mean_busbw,
      settings.least_bandwidth ? verdict(totals.fast_enough) : "", settings.command.front());
}

JsonObject perf_json(const PerfSettings& settings, ProgramRanks& group, std::span<const PerfRow> rows,
                     const PerfTotals& totals) {
  const auto truth = [](bool value) { return value ? "true" : "false"; };
  std::vector<JsonObject> results;
  for (const PerfRow& row : rows) results.push_back(json_row(settings, row));
  return JsonObject()
      .set("version", 1)
      .set("lockstep_version", LOCKSTEP_VERSION)
      .set("method", group.comm().method())
      .set("args", settings.command)
      .set("config", json_config(settings, group))
      .set("results", results)
      .set("out_of_bounds",
           JsonObject().set("count", totals.failures).set("okay", truth(totals.failures == 0)))
      .set("average_bus_bandwidth",
           JsonObject()
               .set("bandwidth", totals.mean_busbw)
               .set("okay", settings.least_bandwidth ? truth(totals.fast_enough) : "unchecked"));
}

}  // namespace lockstep::bench
