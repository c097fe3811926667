#include "bench/links/pair_selector.hpp"

namespace lockstep::links {
namespace {

/// Noise only ever slows a pair, so one that stays slow for this many more passes is slow.
constexpr int most_retests = 4;
/// Each failure may cost everyone a timeout.
constexpr int most_failures = 3;
constexpr std::int64_t most_failed_rounds = 4;

}  // namespace

PairSelector::PairSelector(int hosts, double slow_below)
    : hosts_(hosts), slow_below_(slow_below), known_(hosts, Verdict::untested), failed_with_(hosts) {}

std::vector<Pair> PairSelector::due() {
  while (!is_over_) {
    std::erase_if(due_, [this](Pair pair) { return is_dropped(pair.first) || is_dropped(pair.second); });
    if (!due_.empty()) break;
    is_over_ = !begin_round();
  }
  return due_;
}

void PairSelector::note(Pair pair, const Reading& reading) {
  std::erase(due_, pair);
  has_any_finished_ |= reading.error.empty();
  for (const auto& [host, peer] : {pair, Pair(pair.second, pair.first)}) {
    if (reading.error.empty()) {
      failed_with_[host].clear();
    } else {
      failed_with_[host].push_back(peer);
    }
  }
  const auto [entry, is_first] = readings_.emplace(pair, reading);
  // Noise seldom slows the same way every time, and the square asks for a clear gap.
  const int slower = reading.bandwidth[0] < reading.bandwidth[1] ? 0 : 1;
  const bool is_asymmetric =
      reading.error.empty() &&
      reading.bandwidth[slower] < slow_below_ * slow_below_ * reading.bandwidth[1 - slower];
  if (is_first && is_asymmetric) asymmetric_[pair] = slower;
  if (!is_asymmetric || (asymmetric_.contains(pair) && asymmetric_[pair] != slower)) asymmetric_.erase(pair);
  if (is_first) return;
  if (reading.error.empty() && reading.speed() > faster_.least) unconfirmed_.erase(pair);
  Reading& kept = entry->second;
  for (const int way : {0, 1}) {
    kept.bandwidth[way] = std::max(kept.bandwidth[way], reading.bandwidth[way]);
    kept.wrong_bytes[way] += reading.wrong_bytes[way];
  }
  if (reading.error.empty()) kept.latency_us = std::min(kept.latency_us, reading.latency_us);
  kept.error = reading.error;
}

Verdicts PairSelector::verdicts() const {
  Verdicts found = judge(readings_, known_, slow_below_ * usual_);
  for (const auto& [pair, way] : asymmetric_) {
    if (!is_rejected(found.hosts[pair.first]) && !is_rejected(found.hosts[pair.second]))
      found.links.emplace(pair, Verdict::slow);
  }
  return found;
}

bool PairSelector::begin_round() {
  drop_unreachable_hosts();
  if (!has_any_finished_ && std::ssize(readings_) >= most_failed_rounds * (hosts_ / 2)) return false;
  if (++round_ >= count_rounds(hosts_) && !begin_pass()) return false;
  due_ = pairs_of_round(hosts_, round_);
  if (pass_ > 0) std::erase_if(due_, [this](Pair pair) { return !to_retest_.contains(pair); });
  return true;
}

bool PairSelector::begin_pass() {
  if (pass_ == 0) {
    usual_ = usual_speed(readings_);
    faster_ = faster_group(readings_, slow_below_);
    unconfirmed_ = faster_.pairs;
  }
  to_retest_.clear();
  if (!faster_.pairs.empty()) retest_faster_pairs();
  if (to_retest_.empty() && slow_passes_ < most_retests) retest_slow_pairs();
  ++pass_;
  round_ = 0;
  return !to_retest_.empty();
}

// They set the bar for all the others, so a lucky moment must not be enough.
void PairSelector::retest_faster_pairs() {
  has_two_groups_ = 2 * unconfirmed_.size() <= faster_.pairs.size();
  if (has_two_groups_) usual_ = faster_.speed;
  if (has_two_groups_ || pass_ == most_retests) {
    faster_ = {};
  } else {
    to_retest_ = unconfirmed_;
  }
}

// A slow host's pairs bear each other out, so they are timed again only once.
void PairSelector::retest_slow_pairs() {
  const Verdicts so_far = verdicts();
  const auto needs_retest = [&](int host) {
    return !is_rejected(so_far.hosts[host]) || (slow_passes_ == 0 && so_far.hosts[host] == Verdict::slow);
  };
  for (const auto& [pair, reading] : readings_) {
    const bool is_slow =
        asymmetric_.contains(pair) || (reading.error.empty() && reading.speed() < slow_below_ * usual_);
    if (is_slow && needs_retest(pair.first) && needs_retest(pair.second)) to_retest_.insert(pair);
  }
  ++slow_passes_;
}

// Only peers that have worked since count, so a good host that meets several bad ones in a row stays.
void PairSelector::drop_unreachable_hosts() {
  const auto works = [this](int peer) { return failed_with_[peer].empty(); };
  for (int host = 0; host < hosts_; ++host) {
    if (!is_dropped(host) && std::ranges::count_if(failed_with_[host], works) >= most_failures)
      drop(host, Verdict::unreachable);
  }
}

}  // namespace lockstep::links
