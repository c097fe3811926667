#include "bench/links/rails.hpp"

#include <fmt/core.h>

#include "bench/timing/statistics.hpp"
#include "lib/text.hpp"

namespace lockstep::links {
namespace {

/// A host keeps the figures of its slowest rail, and the verdict of its first bad one.
void merge_host(HostResult& whole, const HostResult& rail) {
  if (is_rejected(whole.verdict)) {
    if (is_rejected(rail.verdict)) whole.message += "; " + rail.message;
    if (is_down(rail.verdict)) whole.verdict = rail.verdict;
  } else if (rail.verdict != Verdict::good || (whole.verdict == Verdict::good && rail.sends < whole.sends)) {
    whole = rail;
  }
}

Result merge_rails(const std::vector<Result>& rails) {
  Result whole{.hosts = rails.front().hosts, .has_judged_speed = true};
  std::vector<std::string> summaries;
  std::vector<std::string> bad_links;
  for (const Result& rail : rails) {
    summaries.push_back(fmt::format("GPU {}: {}", summaries.size(), rail.summary));
    whole.has_judged_speed &= rail.has_judged_speed;
    const auto rejected = std::ranges::count_if(rail.hosts, is_rejected, &HostResult::verdict);
    bad_links.insert(bad_links.end(), rail.faults.begin() + rejected, rail.faults.end());
    if (&rail == &rails.front()) continue;
    for (const HostResult& host : rail.hosts)
      merge_host(*std::ranges::find(whole.hosts, host.name, &HostResult::name), host);
  }
  whole.summary = join(summaries, "\n");
  for (const HostResult& host : whole.hosts) {
    if (is_rejected(host.verdict)) whole.faults.push_back(host.message);
  }
  whole.faults.insert(whole.faults.end(), bad_links.begin(), bad_links.end());
  return whole;
}

}  // namespace

std::vector<int> slow_rails(const std::vector<double>& speeds, double slow_below) {
  const double least = slow_below * slow_below * bench::percentile(speeds, 0.75);
  std::vector<int> slow;
  for (int gpu = 0; gpu < std::ssize(speeds); ++gpu) {
    if (speeds[gpu] > 0 && speeds[gpu] < least) slow.push_back(gpu);
  }
  return slow;
}

Result check_links(const Settings& settings, const RecordSink& sink) {
  if (settings.gpus == 0) return check_pairs(settings, std::nullopt, sink);
  std::vector<Result> rails;
  std::vector<double> speeds;
  Settings left = settings;
  for (int gpu = 0; gpu < settings.gpus && (gpu == 0 || left.cluster.hosts.size() > 1); ++gpu) {
    left.on_progress = [&](const std::string& text) {
      settings.on_progress(fmt::format("{}, GPU {}", text, gpu));
    };
    const Result& rail =
        rails.emplace_back(check_pairs(left, gpu, [&](Record record) { sink(record.set("gpu", gpu)); }));
    if (rail.interrupted) return rail;
    speeds.push_back(rail.usual_speed);
    left.absent.clear();
    for (const HostResult& host : rail.hosts) {
      if (is_down(host.verdict))
        std::erase_if(left.cluster.hosts, [&](const HostSlots& one) { return one.name == host.name; });
    }
  }
  Result whole = merge_rails(rails);
  for (const int gpu : slow_rails(speeds, settings.slow_below)) {
    whole.faults.push_back(fmt::format("the rail of GPU {} is slow: {:.3g} GB/s, where {:.3g} is usual", gpu,
                                       speeds[gpu], bench::percentile(speeds, 0.75)));
    Record failure = Record("failure").set("stage", "links").set("method", settings.method.name);
    sink(failure.set("message", whole.faults.back()));
  }
  return whole;
}

}  // namespace lockstep::links
