// Where rank 0 serves the store of a job that someone else launched, and the secret that admits a rank.
#pragma once

#include <vector>

#include "collectives/communicator/foreign_launch.hpp"

namespace lockstep::detail {

struct MeetingPlace {
  /// Refuses a job that may span hosts and lacks rank 0's address or a token.
  static MeetingPlace of(const ForeignLaunch& launch);
  /// The settings that it would miss, as words for a message. Empty if none.
  static std::string lacks(const ForeignLaunch& launch);

  /// Rank 0 listens at the first of `own` that is free, and the others try each of `addresses` in turn.
  std::vector<std::string> own;
  std::vector<std::string> addresses;
  /// The user's token bound to this job, so that two jobs which share one still never meet.
  std::string token;
};

}  // namespace lockstep::detail
