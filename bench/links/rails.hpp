// The links of every GPU's rail, and what they say together of each host.
#pragma once

#include "bench/links/links.hpp"

namespace lockstep::links {

/// check_pairs() on each rail, or once for a method without GPUs.
Result check_links(const Settings& settings, const RecordSink& sink);

/// The rails, by their usual speeds, that are far slower than most. GPUs that lie further from a network card
/// are somewhat slower by design, so the bar is the square of `slow_below`.
std::vector<int> slow_rails(const std::vector<double>& speeds, double slow_below);

}  // namespace lockstep::links
