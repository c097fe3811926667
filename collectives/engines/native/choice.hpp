// What runs when the method leaves it open. Only facts that all ranks share go in.
#pragma once

#include "collectives/engines/call.hpp"
#include "collectives/engines/native/tuning.hpp"
#include "collectives/plans/algorithms/algorithms.hpp"

namespace lockstep {

/// From each rank's host.
std::string_view choose_method(std::span<const int> hosts);

/// A plan, or on plain "shm" one of the board's ways.
struct Choice {
  /// Null for the board.
  const Algorithm* algorithm = nullptr;
  bool by_slices = false;
  bool by_reads = false;

  /// An algorithm's name, "board", "board_slices" or "board_reads".
  [[nodiscard]] std::string_view name() const;
};

/// All that a tuning table may name for one of tunable_methods().
std::vector<Choice> all_choices(std::string_view method, Collective collective);
/// Refuses an unknown name with the valid ones.
Choice find_choice(std::string_view method, Collective collective, std::string_view name);

/// Picks what runs each call of one group, by the collective and its size.
class Chooser {
 public:
  /// The table counts only where the method names no algorithm.
  Chooser(std::string_view method_name, int ranks, const TuningTable& table = {});

  [[nodiscard]] Choice choose(const Call& call) const;

 private:
  struct Rule {
    std::uint64_t from_bytes;
    Choice choice;
  };

  std::uint64_t ranks_;
  /// For a call that no rule fits.
  const Algorithm* otherwise_ = nullptr;
  /// For each collective, the tuning table's rules and then the defaults. The first that fits counts.
  std::array<std::vector<Rule>, all_collectives.size()> rules_;
};

}  // namespace lockstep
