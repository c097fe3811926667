#pragma once

#include <set>

#include "bench/links/judge.hpp"

namespace lockstep::links {

/// Chooses the pairs to measure next: all of them once, and then those in doubt. It does no I/O.
class PairSelector {
 public:
  /// A pair is slow below that share of the usual speed.
  PairSelector(int hosts, double slow_below);

  /// The pairs of this round that have no reading yet, or else those of the next. Empty at the end.
  std::vector<Pair> due();
  /// A pair keeps the best timings of its readings, and all of their faults.
  void note(Pair pair, const Reading& reading);
  /// That host is in no more pairs.
  void drop(int host, Verdict verdict) { known_[host] = verdict; }
  [[nodiscard]] bool is_dropped(int host) const { return is_rejected(known_[host]); }

  /// 0 while every pair has its first turn.
  [[nodiscard]] int pass() const { return pass_; }
  [[nodiscard]] int round() const { return round_; }
  [[nodiscard]] const Readings& readings() const { return readings_; }
  /// Of the first pass alone: later ones have the network to themselves, and would raise the bar.
  [[nodiscard]] double usual() const { return usual_; }
  /// Whether that is the speed of a few pairs, which stand apart from the others.
  [[nodiscard]] bool has_two_groups() const { return has_two_groups_; }
  [[nodiscard]] Verdicts verdicts() const;

 private:
  bool begin_round();
  bool begin_pass();
  void retest_faster_pairs();
  void retest_slow_pairs();
  void drop_unreachable_hosts();

  int hosts_;
  double slow_below_;
  std::vector<Verdict> known_;
  Readings readings_;
  /// For each host, the peers with which it has failed since it last finished an exchange.
  std::vector<std::vector<int>> failed_with_;
  bool has_any_finished_ = false;
  double usual_ = 0;
  /// Until it is confirmed or given up. `unconfirmed_` has its pairs that were that fast only once.
  FasterGroup faster_;
  std::set<Pair> unconfirmed_;
  bool has_two_groups_ = false;
  /// The pairs that were far slower one way in every turn, and that way. They show a fault even where no pair
  /// is healthy both ways.
  std::map<Pair, int> asymmetric_;
  int pass_ = 0;
  int slow_passes_ = 0;
  int round_ = -1;
  bool is_over_ = false;
  std::vector<Pair> due_;
  std::set<Pair> to_retest_;
};

}  // namespace lockstep::links
