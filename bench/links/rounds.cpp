// The circle method: hosts on a circle of odd length pair up across the one whose turn it is, and that one
// meets the host in the centre, if there is one.
#include "bench/links/rounds.hpp"

#include <algorithm>

namespace lockstep::links {

int count_rounds(int hosts) { return hosts < 2 ? 0 : hosts - 1 + hosts % 2; }

std::vector<Pair> pairs_of_round(int hosts, int round) {
  const int circle = count_rounds(hosts);
  std::vector<Pair> pairs;
  if (circle < hosts) pairs.emplace_back(round, circle);
  for (int step = 1; step <= circle / 2; ++step)
    pairs.emplace_back(std::minmax({(round + step) % circle, (round + circle - step) % circle}));
  return pairs;
}

}  // namespace lockstep::links
