#include "bench/workloads/workloads.hpp"

#include "bench/timing/ratios.hpp"
#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::bench {
namespace {

std::string row_text(std::span<const MethodResult> methods, const MethodResult& method, std::size_t index) {
  const Series& series = method.cases[index];
  if (!series.has_figure()) return series.why_no_figure();
  const Interval interval = median_interval(series.launches_us);
  std::string text = fmt::format("{:>10.2f} ms ({:.2f} - {:.2f})", series.time_us() / 1e3, interval.low / 1e3,
                                 interval.high / 1e3);
  const auto ratio = ratio_of(methods.front(), {&method, 1}, {&index, 1});
  if (ratio && &method != &methods.front())
    text += fmt::format(", {} times {}'s", ratio->text(), methods.front().name);
  return series.noisy() ? text + "  noisy" : text;
}

}  // namespace

std::vector<Workload> all_workloads() {
  return {resnet50_workload(), device_workload(), overlap_workload(), startup_workload()};
}

std::vector<MethodResult> run_workload(const Workload& workload, const Comparison& comparison) {
  return run_comparison(comparison, workload.cases.size(), [&](const LaunchTask& launch) {
    return worker_command(WorkloadTask{launch, workload.name});
  });
}

void workload_worker(const WorkloadTask& task) {
  for (const Workload& workload : all_workloads()) {
    if (workload.name == task.workload) return workload.run(task.launch);
  }
  refuse("unknown workload '{}'", task.workload);
}

void write_records(const Workload& workload, std::span<const MethodResult> methods, int ranks,
                   const RecordSink& sink) {
  for (const MethodResult& method : methods) {
    for (std::size_t index = 0; index < workload.cases.size(); ++index) {
      if (!method.cases[index].has_figure()) continue;
      Record record("workload");
      record.set("method", method.name)
          .set("workload", workload.name)
          .set("case", workload.cases[index])
          .set("ranks", ranks)
          .set("verified", true)
          .set("oversubscribed", ranks > usable_cores());
      method.cases[index].describe(record);
      sink(record);
    }
  }
}

std::vector<std::string> workload_table(const Workload& workload, std::span<const MethodResult> methods) {
  std::vector<std::string> lines;
  for (const MethodResult& method : methods) {
    lines.push_back(fmt::format("\n{}: {}", method.name, workload.summary));
    std::vector<double> times;
    for (std::size_t index = 0; index < workload.cases.size(); ++index) {
      lines.push_back(fmt::format("  {:<22}{}", workload.cases[index], row_text(methods, method, index)));
      if (method.cases[index].has_figure()) times.push_back(method.cases[index].time_us());
    }
    if (workload.conclude != nullptr && times.size() == workload.cases.size())
      lines.push_back("  " + workload.conclude(times));
  }
  return lines;
}

}  // namespace lockstep::bench
