// All pairs of hosts, in rounds in which no host is in two.
#pragma once

#include <utility>
#include <vector>

namespace lockstep::links {

/// Two hosts by index, the lower first.
using Pair = std::pair<int, int>;

/// One less than the hosts, or as many if that is odd, since one then sits out each round.
int count_rounds(int hosts);
std::vector<Pair> pairs_of_round(int hosts, int round);

}  // namespace lockstep::links
