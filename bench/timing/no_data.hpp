// What a run must say if no data crossed between its ranks.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <set>
#include <string>

namespace lockstep::bench {

/// What was tried instead, by a run at these rank counts.
inline std::string no_data_heading(const std::set<int>& rank_counts) {
  if (!rank_counts.contains(1)) return "EMPTY CALLS ONLY";
  return rank_counts.size() == 1 ? "ONE RANK ONLY" : "ONE RANK AND EMPTY CALLS ONLY";
}

inline std::string no_data_line(const std::string& heading, const std::string& methods) {
  return fmt::format("{}: {}; no data crossed between ranks", heading, methods);
}

/// That line for a benchmark, if its figures are of no communication at all.
inline std::optional<std::string> no_data_notice(int ranks, bool has_bytes, const std::string& methods) {
  if (ranks > 1 && has_bytes) return std::nullopt;
  return no_data_line(no_data_heading({ranks}), methods);
}

}  // namespace lockstep::bench
