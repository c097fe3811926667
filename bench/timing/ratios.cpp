#include "bench/timing/ratios.hpp"

#include <fmt/core.h>

#include <limits>
#include <numeric>

namespace lockstep::bench {
namespace {

struct Match {
  const Series* first;
  const Series* rival;
};

const Series* fastest_at(std::span<const MethodResult> rivals, std::size_t index) {
  const Series* fastest = nullptr;
  for (const MethodResult& rival : rivals) {
    const Series& series = rival.cases[index];
    if (series.has_figure() && (fastest == nullptr || series.time_us() < fastest->time_us()))
      fastest = &series;
  }
  return fastest;
}

double median_in(const Series& series, std::span<const std::size_t> rounds) {
  std::vector<double> times;
  for (const std::size_t round : rounds) times.push_back(series.launches_us[round]);
  return median(times);
}

}  // namespace

std::string Ratio::text() const {
  if (!interval) return fmt::format("{:.2f}", value);
  return fmt::format("{:.2f} ({:.2f} - {:.2f})", value, interval->low, interval->high);
}

std::optional<Ratio> ratio_of(const MethodResult& first, std::span<const MethodResult> rivals,
                              std::span<const std::size_t> cases) {
  std::vector<Match> matches;
  std::size_t rounds = std::numeric_limits<std::size_t>::max();
  for (const std::size_t index : cases) {
    const Match match{&first.cases[index], fastest_at(rivals, index)};
    if (!match.first->has_figure() || match.rival == nullptr) continue;
    matches.push_back(match);
    rounds = std::min({rounds, match.first->launches_us.size(), match.rival->launches_us.size()});
  }
  if (matches.empty()) return std::nullopt;
  const auto statistic = [&](std::span<const std::size_t> drawn) {
    std::vector<double> ratios;
    for (const Match& match : matches) {
      ratios.push_back(median_in(*match.rival, drawn) / median_in(*match.first, drawn));
    }
    return geometric_mean(ratios);
  };
  std::vector<std::size_t> every_round(rounds);
  std::iota(every_round.begin(), every_round.end(), 0);
  Ratio ratio{.value = statistic(every_round), .cases = matches.size()};
  if (rounds > 1) ratio.interval = bootstrap_interval(rounds, statistic);
  return ratio;
}

}  // namespace lockstep::bench
