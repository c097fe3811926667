// What this machine allows, measured with no collective library in the way.
#pragma once

#include <span>
#include <vector>

#include "lib/deadline.hpp"
#include "lib/results/record.hpp"

namespace lockstep::bench {

/// `limit` records: one core's copy of freshly written memory, at up to a dozen of the sizes; a cache line's
/// round trip between two cores, if there are two; and one TCP stream over loopback.
std::vector<Record> measure_limits(std::span<const std::uint64_t> sizes, Seconds budget_each);

/// One line for people.
std::string describe_limits(std::span<const Record> limits);

}  // namespace lockstep::bench
