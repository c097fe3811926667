// The lines of a history file, to and from JSON.
#pragma once

#include "lib/history/history.hpp"
#include "lib/json_object.hpp"

namespace lockstep::history {

inline constexpr std::int64_t most_ranks = 1 << 20;
inline constexpr std::int64_t largest_sample = (std::int64_t{1} << 32) - 1;
/// For every other count, so that no sum or difference of them overflows.
inline constexpr std::int64_t largest_count = std::int64_t{1} << 40;

/// A line with no other field.
JsonObject line_of_kind(std::string_view kind);
JsonObject to_line(const Header& header);
JsonObject to_line(const Intent& intent);
JsonObject to_line(const Commit& commit);

// Each ignores fields that it does not know, and refuses one that is missing, mistyped or out of range.
Header read_header(const JsonObject& line);
Intent read_intent(const JsonObject& line);
Commit read_commit(const JsonObject& line);

}  // namespace lockstep::history
