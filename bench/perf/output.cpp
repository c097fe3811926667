#include "bench/perf/output.hpp"

#include <fmt/core.h>

#include <cmath>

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

std::string_view op_name(const Point& point) {
  if (point.op == Op::product) return "prod";
  return point.op == Op::average ? "avg" : point.op_name();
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

std::string half_text(const std::optional<PerfFigure>& figure, bool checked) {
  constexpr std::string_view columns = "  {:>7}  {:>6}  {:>6}  {:>6}";
  if (!figure) return fmt::format(columns, "N/A", "N/A", "N/A", "N/A");
  return fmt::format(columns, in_width(figure->time_us, 7), in_width(figure->algbw, 6),
                     in_width(figure->busbw, 6), checked ? std::to_string(figure->wrong) : "N/A");
}

std::string settings_lines(const PerfSettings& settings, const ProgramRanks& group) {
  const SizeRange& range = settings.sweep.range;
  const Mode& mode = settings.sweep.mode;
  const std::string step =
      range.factor > 1 ? fmt::format("{:g}(factor)", range.factor) : fmt::format("{}(bytes)", range.step);
  std::string text = fmt::format(
      "# nThread 1 nGpus 1 minBytes {} maxBytes {} step: {} warmup iters: {} iters: {} agg iters: {} "
      "validation: {} graph: {}\n",
      range.first, range.last, step, settings.repetitions.warmups, settings.repetitions.timed, mode.group,
      mode.checks, mode.graph_launches);
  if (!mode.back_to_back)
    text += "# Blocking Enabled: wait for completion and barrier after each collective\n";
  text += fmt::format("# {} memory, {} and {}; pacing {}\n",
                      mode.place == BufferPlace::device ? "Device" : "Host", mode.buffers(),
                      mode.shared ? mode.memory() : "private", mode.pacing());
  if (!traits_of(settings.sweep.collective).works_in_place())
    text += "# This has no in-place form: both halves use separate buffers\n";
  if (group.oversubscribed()) text += "# Oversubscribed: this host has more ranks than cores\n";
  return text;
}

JsonObject json_row(const PerfSettings& settings, const PerfRow& row) {
  JsonObject object;
  object.set("size", row.point.bytes())
      .set("count", row.point.count)
      .set("type", type_name(row.point.type))
      .set("redop", op_name(row.point))
      .set("root", fmt::format("{:6}", root_of(row.point)))
      .set("actual_iterations", settings.repetitions.timed);
  for (const bool in_place : {false, true}) {
    const std::optional<PerfFigure>& figure = row.halves[in_place ? 1 : 0];
    if (!figure) continue;
    // NaN is written as null.
    const double wrong = settings.sweep.mode.checks > 0 ? static_cast<double>(figure->wrong) : std::nan("");
    object.set(in_place ? "in_place" : "out_of_place", JsonObject()
                                                           .set("time", figure->time_us)
                                                           .set("alg_bw", figure->algbw)
                                                           .set("bus_bw", figure->busbw)
                                                           .set("nwrong", wrong));
  }
  return object;
}

JsonObject json_config(const PerfSettings& settings, const ProgramRanks& group) {
  std::vector<JsonObject> devices;
  for (const ProgramRanks::RankInfo& info : group.ranks()) {
    devices.push_back(JsonObject()
                          .set("rank", devices.size())
                          .set("group", 0)
                          .set("pid", info.pid)
                          .set("hostname", info.host)
                          .set("device", info.gpu)
                          .set("device_hex", info.bus)
                          .set("device_info", info.model));
  }
  const Sweep& sweep = settings.sweep;
  JsonObject config;
  config.set("nthreads", 1)
      .set("ngpus", 1)
      .set("minimum_bytes", sweep.range.first)
      .set("maximum_bytes", sweep.range.last)
      .set("warmup_iters", settings.repetitions.warmups)
      .set("iterations", settings.repetitions.timed)
      .set("aggregated_iterations", sweep.mode.group)
      .set("validation", sweep.mode.checks)
      .set("graph", sweep.mode.graph_launches)
      .set("blocking_collectives", sweep.mode.back_to_back ? "false" : "true")
      .set("devices", devices);
  return sweep.range.factor > 1 ? config.set("step_factor", sweep.range.factor)
                                : config.set("step_bytes", sweep.range.step);
}

}  // namespace

std::string perf_header(const PerfSettings& settings, ProgramRanks& group) {
  std::string text = fmt::format("# Lockstep {} method {}\n", LOCKSTEP_VERSION, group.comm().method());
  if (!settings.library.empty()) text += fmt::format("# Library {}\n", settings.library);
  text += fmt::format("# Collective test starting: {}\n", settings.command.front());
  text += settings_lines(settings, group) + "#\n# Using devices\n";
  int rank = 0;
  for (const ProgramRanks::RankInfo& info : group.ranks()) {
    text += fmt::format("#  Rank {:2} Group  0 Pid {:6} on {:>10} device {:2} [{}] {}\n", rank++, info.pid,
                        info.host, info.gpu, info.bus, info.model);
  }
  constexpr std::string_view columns = "# {:>10}  {:>12}  {:>8}  {:>6}  {:>6}{}{}\n";
  constexpr std::string_view names = "     time   algbw   busbw  #wrong";
  constexpr std::string_view units = "     (us)  (GB/s)  (GB/s)        ";
  text += fmt::format("#\n#{:>74}{:>31}\n", "out-of-place", "in-place");
  text += fmt::format(columns, "size", "count", "type", "redop", "root", names, names);
  return text + fmt::format(columns, "(B)", "(elements)", "", "", "", units, units);
}

std::string perf_row(const PerfSettings& settings, const PerfRow& row) {
  const bool checked = settings.sweep.mode.checks > 0;
  return fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}\n", row.point.bytes(), row.point.count,
                     type_name(row.point.type), op_name(row.point), root_of(row.point),
                     half_text(row.halves[0], checked), half_text(row.halves[1], checked));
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
