// What this machine allows, measured with no collective library in the way.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/deadline.hpp"
#include "lib/results/record.hpp"

namespace lockstep::bench {

struct Limit {
  /// A `limit` record.
  [[nodiscard]] Record record() const;

  std::string name;
  std::optional<std::uint64_t> bytes;
  std::optional<double> time_us;
  /// In 10^9 bytes a second.
  std::optional<double> bandwidth;
};

/// One core's copy of freshly written memory, at up to a dozen of the sizes; a cache line's round trip
/// between two cores, if there are two; and one TCP stream over loopback.
std::vector<Limit> measure_limits(std::span<const std::uint64_t> sizes, Seconds budget_each);

/// One line for people.
std::string describe_limits(std::span<const Limit> limits);

}  // namespace lockstep::bench
