// The table of switch points that `lockstep tune` writes. docs/reference/formats.md has the format.
#pragma once

#include <string>
#include <vector>

#include "lib/names.hpp"

namespace lockstep {

/// The collectives whose size all ranks know, and can therefore choose by.
constexpr bool is_tunable(Collective collective) { return traits_of(collective).has_one_count; }

struct SwitchPoint {
  /// One of tunable_methods().
  std::string method;
  int ranks = 0;
  Collective collective = Collective::all_reduce;
  /// Of the larger buffer. The algorithm runs from here up to the next switch point.
  std::uint64_t from_bytes = 0;
  std::string algorithm;

  bool operator==(const SwitchPoint&) const = default;
};

/// In order of method, ranks, collective and size.
using TuningTable = std::vector<SwitchPoint>;

/// Both refuse a bad table, naming its line.
TuningTable parse_tuning(std::string_view text);
TuningTable load_tuning(const std::string& path);
std::string tuning_text(const TuningTable& table);

}  // namespace lockstep
