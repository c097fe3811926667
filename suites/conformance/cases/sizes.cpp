#include "suites/conformance/cases/sizes.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "suites/conformance/cases/layout.hpp"

namespace lockstep::conformance {
namespace {

using Edge = SizeSequence::Edge;

/// Vector widths, tiles and most switch points are a power of two or three times one, for the whole buffer
/// or for a rank's part of it. The rest are where the MPIs switch algorithm.
std::set<std::uint64_t> edge_bytes(int ranks) {
  std::set<std::uint64_t> sizes{10000, 50000, 81920};
  for (std::uint64_t bytes = 8; bytes <= size_bands.back().high; bytes *= 2) {
    sizes.insert({bytes, 3 * bytes, bytes * static_cast<std::uint64_t>(ranks)});
  }
  return sizes;
}

std::vector<Edge> edges_in(SizeBand band, int ranks) {
  std::vector<Edge> edges;
  for (int count = 0; band.low == 0 && count <= std::min(2 * ranks + 1, 40); ++count)
    edges.push_back({0, count});
  for (const std::uint64_t bytes : edge_bytes(ranks)) {
    if (bytes <= band.low || bytes > band.high) continue;
    for (const int step : {-1, 0, 1}) edges.push_back({bytes, step});
  }
  return edges;
}

std::size_t count_for(Case c, std::uint64_t bytes) {
  c.count = 1;
  return bytes / buffer_bytes(c);
}

std::size_t count_at(const Case& c, Edge edge) {
  return static_cast<std::size_t>(
      std::max<std::int64_t>(static_cast<std::int64_t>(count_for(c, edge.bytes)) + edge.step, 0));
}

std::size_t prime_from(std::size_t number) {
  for (number = std::max<std::size_t>(number, 2);; ++number) {
    std::size_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (divisor * divisor > number) return number;
  }
}

}  // namespace

std::vector<std::size_t> edge_counts(const Case& c) {
  std::set<std::size_t> counts;
  for (const Edge edge : edges_in({0, size_bands.back().high}, c.ranks)) counts.insert(count_at(c, edge));
  return {counts.begin(), counts.end()};
}

SizeSequence::SizeSequence(SizeBand band, int ranks, std::uint64_t seed)
    : band_(band), edges_(edges_in(band, ranks), seed), phase_(mix(seed)) {}

std::size_t SizeSequence::next(const Case& c) {
  if (drawn_++ % 2 == 1) return count_at(c, edges_.next());
  return drawn_ % 3 == 0 ? prime_from(spread(c)) : spread(c);
}

std::size_t SizeSequence::spread(const Case& c) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  phase_ += golden_ratio;
  const double low = std::max(static_cast<double>(band_.low), 16.0);
  const double fraction = std::ldexp(static_cast<double>(phase_), -64);
  const double bytes = low * std::pow(static_cast<double>(band_.high) / low, fraction);
  return count_for(c, static_cast<std::uint64_t>(bytes));
}

}  // namespace lockstep::conformance
