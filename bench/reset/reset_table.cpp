#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "bench/reset/resets.hpp"
#include "bench/timing/ratios.hpp"

namespace lockstep::bench {
namespace {

std::string median_part(const std::vector<ResetTiming>& kills, std::optional<double> ResetTiming::*part) {
  std::vector<double> times;
  for (const ResetTiming& kill : kills) {
    if (const std::optional<double>& time = kill.*part) times.push_back(*time);
  }
  return times.empty() ? "-" : fmt::format("{:.2f}", median(times));
}

std::string figures_of(const std::vector<ResetTiming>& kills) {
  std::vector<double> times;
  std::optional<std::int64_t> repeated;
  for (const ResetTiming& kill : kills) {
    times.push_back(kill.recovery_ms);
    repeated = std::max(repeated, kill.repeated_steps);
  }
  const Interval interval = median_interval(times);
  return fmt::format("{:>6}{:>10.2f}{:>20}{:>10.2f}{:>9}{:>9}{:>10}{:>10}", kills.size(), median(times),
                     fmt::format("{:.2f} - {:.2f}", interval.low, interval.high), percentile(times, 1),
                     median_part(kills, &ResetTiming::detect_ms), median_part(kills, &ResetTiming::reform_ms),
                     median_part(kills, &ResetTiming::transfer_ms),
                     repeated ? std::to_string(*repeated) : "-");
}

}  // namespace

std::vector<std::string> reset_table(const ResetResults& results) {
  const std::vector<MethodResult>& methods = results.methods;
  std::size_t width = 0;
  for (const MethodResult& method : methods) width = std::max(width, method.name.size());
  std::vector<std::string> lines = {
      "\nFrom SIGKILL to the end of the next allreduce, in ms",
      fmt::format("{:<{}}{:>6}{:>10}{:>20}{:>10}{:>9}{:>9}{:>10}{:>10}", "", width, "kills", "recovery",
                  "interval", "worst", "detect", "re-form", "transfer", "repeated")};
  for (std::size_t i = 0; i < methods.size(); ++i) {
    const std::vector<ResetTiming>& kills = results.kills[i];
    lines.push_back(fmt::format("{:<{}}{}{}", methods[i].name, width,
                                kills.empty() ? "  failed" : figures_of(kills),
                                results.restarts[i] ? "  restart from a checkpoint" : ""));
  }

  constexpr std::array<std::size_t, 1> recovery{0};
  std::string heading = fmt::format("\nHow many times as fast {} is", methods.front().name);
  for (const MethodResult& other : std::span(methods).subspan(1)) {
    const std::optional<Ratio> ratio = ratio_of(methods.front(), {&other, 1}, recovery);
    if (!ratio) continue;
    if (!heading.empty()) lines.push_back(std::exchange(heading, ""));
    lines.push_back(fmt::format("{:<{}}  {}", other.name, width, ratio->text()));
  }
  return lines;
}

}  // namespace lockstep::bench
