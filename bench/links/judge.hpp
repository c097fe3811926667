// From what each pair of hosts saw, to which hosts and links are at fault. Pure functions.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "bench/links/rounds.hpp"

namespace lockstep::links {

/// What a pair measured. Index 0 is from its first host to its second, and 1 is back.
struct Reading {
  /// 10^9 bytes/s.
  std::array<double, 2> bandwidth{};
  std::array<std::int64_t, 2> wrong_bytes{};
  double latency_us = 0;
  /// Why it did not finish, which voids the timings.
  std::string error;

  [[nodiscard]] double speed() const { return std::min(bandwidth[0], bandwidth[1]); }
  [[nodiscard]] bool is_wrong() const { return wrong_bytes[0] + wrong_bytes[1] > 0; }
};
using Readings = std::map<Pair, Reading>;

enum class Verdict : std::uint8_t {
  good,
  /// No exchange shows it to be either good or bad.
  untested,
  slow,
  corrupt,
  unreachable,
  /// At one end of a corrupt or unreachable link, and nothing tells which end is at fault.
  suspect,
  /// It died, hung or fell silent.
  lost,
  /// It never started.
  absent,
};
std::string_view name_of(Verdict verdict);
constexpr bool is_rejected(Verdict verdict) {
  return verdict != Verdict::good && verdict != Verdict::untested;
}
/// Whether the host cannot run a rank at all.
constexpr bool is_down(Verdict verdict) { return verdict == Verdict::lost || verdict == Verdict::absent; }

struct Verdicts {
  std::vector<Verdict> hosts;
  /// The faults that no host accounts for: slow, corrupt or unreachable.
  std::map<Pair, Verdict> links;
};

/// The upper quartile of the pairs' speeds, or 0 without any. One slow host among three spoils the median.
double usual_speed(const Readings& readings);

/// A few pairs that are clearly faster than most.
struct FasterGroup {
  std::set<Pair> pairs;
  /// Their median, and the least that still belongs with them.
  double speed = 0;
  double least = 0;
};

/// No pairs unless the speeds fall in two groups with little between them, the faster one lies above the
/// upper quartile, and the other's median is below that share of its own.
FasterGroup faster_group(const Readings& readings, double slow_below);

/// `known` has `untested` for each host that is still to be judged; the pairs of the others count for
/// nothing. A pair is slow below `least_speed`.
Verdicts judge(const Readings& readings, std::vector<Verdict> known, double least_speed);

}  // namespace lockstep::links
