#include "bench/timing/ratios.hpp"

#include <fmt/core.h>

#include <limits>
#include <numeric>

namespace lockstep::bench {
namespace {

/// The two sides of one case.
struct SeriesPair {
  const Series* first;
  const Series* other;
};

const Series* fastest_at(std::span<const MethodResult> others, std::size_t index) {
  const Series* fastest = nullptr;
  for (const MethodResult& other : others) {
    const Series& series = other.cases[index];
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

std::optional<Ratio> ratio_of(const MethodResult& first, std::span<const MethodResult> others,
                              std::span<const std::size_t> cases) {
  std::vector<SeriesPair> pairs;
  std::size_t rounds = std::numeric_limits<std::size_t>::max();
  for (const std::size_t index : cases) {
    const SeriesPair pair{&first.cases[index], fastest_at(others, index)};
    if (!pair.first->has_figure() || pair.other == nullptr) continue;
    pairs.push_back(pair);
    rounds = std::min({rounds, pair.first->launches_us.size(), pair.other->launches_us.size()});
  }
  if (pairs.empty()) return std::nullopt;
  const auto statistic = [&](std::span<const std::size_t> drawn) {
    std::vector<double> ratios;
    for (const SeriesPair& pair : pairs) {
      ratios.push_back(median_in(*pair.other, drawn) / median_in(*pair.first, drawn));
    }
    return geometric_mean(ratios);
  };
  std::vector<std::size_t> every_round(rounds);
  std::iota(every_round.begin(), every_round.end(), 0);
  Ratio ratio{.value = statistic(every_round), .cases = pairs.size()};
  if (rounds > 1) ratio.interval = bootstrap_interval(rounds, statistic);
  return ratio;
}

}  // namespace lockstep::bench
