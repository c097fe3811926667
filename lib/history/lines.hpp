// The lines of a history file, to and from JSON.
#pragma once

#include "lib/history/history.hpp"
#include "lib/results/record.hpp"

namespace lockstep::history {

inline constexpr std::int64_t most_ranks = 1 << 20;
inline constexpr std::int64_t largest_sample = (std::int64_t{1} << 32) - 1;
/// For every other count, so that no sum or difference of them overflows.
inline constexpr std::int64_t largest_count = std::int64_t{1} << 40;

Record to_line(const Header& header);
Record to_line(const Intent& intent);
Record to_line(const Commit& commit);

// Each ignores fields that it does not know, and refuses one that is missing, mistyped or out of range.
Header read_header(const Record& line);
Intent read_intent(const Record& line);
Commit read_commit(const Record& line);

}  // namespace lockstep::history
