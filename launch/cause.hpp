// Which rank made a job fail. The first to exit is often only a victim.
#pragma once

#include <lockstep/error.hpp>

#include "launch/job.hpp"

namespace lockstep::launch {

/// The first error of a rank's communicator, which it left in the store.
struct RankError {
  /// From "<code> <peer or -1> <message>". Nothing if it is not that, or the peer is no rank of the job.
  static std::optional<RankError> parse(std::string_view text, int ranks);

  ErrorCode code;
  int peer;
  std::string message;
};

/// What the launcher knows of one rank.
struct RankState {
  /// From waitpid, if it ended other than by our signal.
  std::optional<int> status;
  bool stopped = false;
  /// The timeout that its Watchdog passed, or 0.
  double stuck_for = 0;
  std::string position;
  std::optional<RankError> error;
};

Outcome interrupted_by(int signal);

/// Follows the blame from the rank whose trouble was seen first. Leaves `positions` empty.
Outcome first_cause(const std::vector<RankState>& ranks, int first_seen);

}  // namespace lockstep::launch
