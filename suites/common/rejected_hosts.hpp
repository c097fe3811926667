// The list of hosts that `links` and `qualify` leave for a scheduler.
#pragma once

#include <set>

#include "bench/links/rails.hpp"

namespace lockstep {

inline constexpr std::string_view too_few_pairs = "speed was not judged, which takes three hosts that work";

/// The first faults, each after `separator`.
std::string list_faults(const links::Result& result, std::string_view separator);

/// Writes rejected-hosts.txt, one line with commas, or empty. Returns what to tell the user, if anything.
std::string write_rejected_hosts(const std::string& folder, const std::set<std::string>& hosts);

}  // namespace lockstep
