#pragma once

#include "models/nn/network.hpp"
#include "models/training/optimizer.hpp"

namespace lockstep {

/// The last step, kept so that any rank can report it in place of one that died.
struct LastStep {
  double loss = 0;
  std::int64_t ranks = 0;
  std::int64_t skips_in_a_row = 0;
};

/// All that one step hands to the next. Under a strategy whose state is replicated, it changes only after
/// the step's communication has succeeded, and is the same on every rank.
struct TrainingState {
  /// Holds the weights and BatchNorm's running statistics.
  Network network;
  Optimizer optimizer;
  /// Steps taken: the position in the data.
  std::int64_t steps = 0;
  /// Those that were not skipped: the position in the schedule.
  std::int64_t updates = 0;
  /// BatchNorm's num_batches_tracked before the first step.
  std::int64_t earlier_batches = 0;
  LastStep last_step;
  /// False between the averagings of a strategy that lets replicas drift.
  bool replicas_agree = true;
};

struct StateDigests {
  /// Of each parameter, then of each buffer, and last of the optimizer's state.
  std::vector<std::uint64_t> parts;

  /// Of all that a weights file holds.
  [[nodiscard]] std::uint64_t model() const;
};

/// Without `with_optimizer`, the optimizer's digest is zero.
StateDigests digest_state(const TrainingState& state, bool with_optimizer);
/// What each of StateDigests::parts is a digest of.
std::vector<std::string> digest_part_names(const Network& network);
/// Sixteen hexadecimal digits.
std::string digest_text(std::uint64_t digest);

}  // namespace lockstep
