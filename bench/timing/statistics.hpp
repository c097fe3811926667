// Summaries of timings. They rest on medians, because a shared machine's noise only ever adds time.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace lockstep::bench {

struct Interval {
  double low = 0;
  double high = 0;
};

// None of these takes an empty list.
double median(std::vector<double> values);
/// The smallest value that at least this share of them does not exceed.
double percentile(std::vector<double> values, double share);
double mean(std::span<const double> values);
double geometric_mean(std::span<const double> values);

/// The narrowest pair of order statistics that holds the true median with 95% confidence, whatever the
/// distribution. That takes six values; with fewer it is their whole range.
Interval median_interval(std::vector<double> values);

/// The 95% bootstrap interval of a statistic of `count` observations, which is given the indices drawn.
/// The same on every run.
Interval bootstrap_interval(std::size_t count,
                            const std::function<double(std::span<const std::size_t>)>& statistic);

/// time = intercept + slope * size.
struct Line {
  double intercept = 0;
  double slope = 0;
};
/// Least squares on relative errors, so that large sizes do not drown the latency. Takes two different sizes.
Line fit_line(std::span<const double> sizes, std::span<const double> times);

}  // namespace lockstep::bench
