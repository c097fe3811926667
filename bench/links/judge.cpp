#include "bench/links/judge.hpp"

#include <cmath>
#include <functional>

#include "bench/timing/statistics.hpp"

namespace lockstep::links {
namespace {

/// One kind of fault, and how it shows in a reading.
struct FaultRule {
  Verdict verdict;
  std::function<bool(const Reading&)> shows;
  /// A host is to blame if it shows with at least two peers, and with more than this share of them.
  double share;
};

bool is_open(const std::vector<Verdict>& hosts, Pair pair) {
  return !is_rejected(hosts[pair.first]) && !is_rejected(hosts[pair.second]);
}

/// Blames the host with the largest share of bad pairs, or all that tie for it. False if there is none.
bool blame_worst(const Readings& readings, const FaultRule& rule, std::vector<Verdict>& hosts) {
  std::vector<int> bad(hosts.size());
  std::vector<int> all(hosts.size());
  for (const auto& [pair, reading] : readings) {
    if (!is_open(hosts, pair)) continue;
    for (const int host : {pair.first, pair.second}) {
      ++all[host];
      bad[host] += rule.shows(reading) ? 1 : 0;
    }
  }
  std::vector<double> shares(hosts.size());
  double worst = 0;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    if (bad[host] >= 2) shares[host] = static_cast<double>(bad[host]) / all[host];
    worst = std::max(worst, shares[host]);
  }
  if (worst <= rule.share) return false;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    if (shares[host] == worst) hosts[host] = rule.verdict;
  }
  return true;
}

std::vector<double> speeds_of(const Readings& readings) {
  std::vector<double> speeds;
  for (const auto& [pair, reading] : readings) {
    if (reading.error.empty()) speeds.push_back(reading.speed());
  }
  return speeds;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::good:
      return "good";
    case Verdict::untested:
      return "untested";
    case Verdict::slow:
      return "slow";
    case Verdict::corrupt:
      return "corrupt";
    case Verdict::unreachable:
      return "unreachable";
    case Verdict::suspect:
      return "suspect";
    case Verdict::lost:
      return "lost";
    case Verdict::absent:
      return "absent";
  }
  return "unknown";
}

double usual_speed(const Readings& readings) {
  std::vector<double> speeds = speeds_of(readings);
  return speeds.empty() ? 0 : bench::percentile(std::move(speeds), 0.75);
}

FasterGroup faster_group(const Readings& readings, double slow_below) {
  std::vector<double> speeds = speeds_of(readings);
  std::ranges::sort(speeds, std::greater());
  const auto count_above = [&](double speed) {
    return std::ranges::lower_bound(speeds, speed, std::greater()) - speeds.begin();
  };
  for (std::ptrdiff_t size = std::ssize(speeds) / 4; size > 0; --size) {
    const double fast = speeds[size / 2];
    const double slow = speeds[(size + speeds.size()) / 2];
    if (slow >= slow_below * fast) continue;
    const auto part_way = [&](double share) { return slow * std::pow(fast / slow, share); };
    // The tail of one broad group has more pairs in the middle third than beyond it.
    const std::ptrdiff_t between = count_above(part_way(1.0 / 3)) - count_above(part_way(2.0 / 3));
    if (count_above(part_way(0.5)) != size || 4 * between > size) continue;
    FasterGroup group{.speed = fast, .least = part_way(0.5)};
    for (const auto& [pair, reading] : readings) {
      if (reading.error.empty() && reading.speed() > group.least) group.pairs.insert(pair);
    }
    return group;
  }
  return {};
}

Verdicts judge(const Readings& readings, std::vector<Verdict> known, double least_speed) {
  // Corruption may be rare, so two peers are enough. Slowness must show nearly everywhere, or a narrow uplink
  // between two racks would blame every host in both.
  const std::array<FaultRule, 3> rules{{
      {Verdict::corrupt, &Reading::is_wrong, 0},
      {Verdict::unreachable, [](const Reading& it) { return !it.error.empty(); }, 0},
      {Verdict::slow, [=](const Reading& it) { return it.error.empty() && it.speed() < least_speed; }, 0.75},
  }};
  Verdicts result{std::move(known), {}};
  for (const FaultRule& rule : rules) {
    while (blame_worst(readings, rule, result.hosts)) {
    }
    for (const auto& [pair, reading] : readings) {
      if (is_open(result.hosts, pair) && rule.shows(reading)) result.links.emplace(pair, rule.verdict);
    }
  }
  for (const auto& [pair, reading] : readings) {
    const auto link = result.links.find(pair);
    const bool is_unsafe = link != result.links.end() && link->second != Verdict::slow;
    const bool is_right = reading.error.empty() && !reading.is_wrong();
    for (const int host : {pair.first, pair.second}) {
      Verdict& verdict = result.hosts[host];
      if (!is_rejected(verdict) && (is_unsafe || is_right))
        verdict = is_unsafe ? Verdict::suspect : Verdict::good;
    }
  }
  return result;
}

}  // namespace lockstep::links
