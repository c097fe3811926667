// Times the recovery from a death, for methods and other programs in turns. Each launch has one kill, because
// not every method can grow back.
#pragma once

#include "bench/reset/reset_timing.hpp"

namespace lockstep::bench {

/// A program that recovers in a way of its own.
struct ResetPeer {
  std::string name;
  /// For the shell. It starts all the ranks.
  std::string command;
};

/// What `lockstep bench reset` compares.
struct ResetComparison {
  /// Refuses what cannot be timed.
  void validate() const;

  /// What it says of iterations and pinning is not used.
  Comparison comparison;
  std::vector<ResetPeer> peers;
  /// What a survivor receives in each reset.
  std::uint64_t state_bytes = 0;
  /// The methods' state is on the GPU. Without a size, it is ResNet-50's tensors.
  bool on_device = false;
};

struct ResetResults {
  /// The methods and then the peers. Each has one case: the whole recovery.
  std::vector<MethodResult> methods;
  std::vector<std::vector<ResetTiming>> kills;
  /// Whether each cannot re-form, and so was restarted from a checkpoint.
  std::vector<bool> restarts;
};

/// Hands each kill's record to `sink` as it comes. An interrupt ends it with the figures so far.
ResetResults run_resets(const ResetComparison& resets, const RecordSink& sink);

std::vector<std::string> reset_table(const ResetResults& results);

}  // namespace lockstep::bench
