#include "bench/timing/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/hash.hpp"

namespace lockstep::bench {
namespace {

constexpr double tail = 0.025;
constexpr std::size_t resamples = 1000;

double chance_of_heads(double heads, double tosses) {
  return std::exp(std::lgamma(tosses + 1) - std::lgamma(heads + 1) - std::lgamma(tosses - heads + 1) -
                  tosses * std::log(2.0));
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double percentile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const auto place = static_cast<std::size_t>(std::ceil(share * static_cast<double>(values.size())));
  return values[std::clamp<std::size_t>(place, 1, values.size()) - 1];
}

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double geometric_mean(std::span<const double> values) {
  double logarithms = 0;
  for (const double value : values) logarithms += std::log(value);
  return std::exp(logarithms / static_cast<double>(values.size()));
}

Interval median_interval(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  // Each value lies below the true median as a coin comes up heads.
  const auto count = static_cast<double>(values.size());
  std::size_t dropped = 0;
  double missed = chance_of_heads(0, count);
  while ((missed += chance_of_heads(static_cast<double>(dropped + 1), count)) <= tail) ++dropped;
  return {values[dropped], values[values.size() - 1 - dropped]};
}

Interval bootstrap_interval(std::size_t count,
                            const std::function<double(std::span<const std::size_t>)>& statistic) {
  std::vector<double> results;
  std::vector<std::size_t> drawn(count);
  for (std::size_t resample = 0; resample < resamples; ++resample) {
    for (std::size_t i = 0; i < count; ++i) drawn[i] = fold(resample, i) % count;
    results.push_back(statistic(drawn));
  }
  return {percentile(results, tail), percentile(results, 1 - tail)};
}

Line fit_line(std::span<const double> sizes, std::span<const double> times) {
  const auto weighted_sum = [&](const auto& term) {
    double sum = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) sum += term(sizes[i], times[i]) / (times[i] * times[i]);
    return sum;
  };
  const double weight = weighted_sum([](double, double) { return 1.0; });
  const double size_mean = weighted_sum([](double size, double) { return size; }) / weight;
  const double time_mean = weighted_sum([](double, double time) { return time; }) / weight;
  const double slope =
      weighted_sum([&](double size, double time) { return (size - size_mean) * (time - time_mean); }) /
      weighted_sum([&](double size, double) { return (size - size_mean) * (size - size_mean); });
  return {time_mean - slope * size_mean, slope};
}

}  // namespace lockstep::bench
