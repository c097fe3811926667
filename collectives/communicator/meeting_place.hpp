// Where rank 0 serves the store of a job that someone else launched, and the secret that admits a rank.
#pragma once

#include <vector>

#include "collectives/communicator/foreign_launch.hpp"
#include "lib/os/interfaces.hpp"

namespace lockstep::detail {

struct MeetingPlace {
  /// Refuses a job that may span hosts and lacks rank 0's address or a token.
  static MeetingPlace of(const ForeignLaunch& launch);
  /// The settings that it would miss, as words for a message. Empty if none.
  static std::string lacks(const ForeignLaunch& launch);

  /// For a rank 0 that can tell the others where it is: a new token, and any port. It listens on every
  /// interface if `address` is empty.
  static MeetingPlace anywhere(const std::string& address);
  /// Where the other ranks look for it, given its announcement(), on a host with those interfaces.
  static MeetingPlace announced(const std::string& word, const std::vector<Interface>& interfaces);
  /// "TOKEN,PORT,ADDRESS,...", for a store that listens at `bound`.
  [[nodiscard]] std::string announcement(const Endpoint& bound) const;

  /// `addresses` with a number for each name, as the name server has it now. Refuses a name that has none.
  [[nodiscard]] std::vector<std::string> resolved(const Deadline& deadline) const;

  /// Rank 0 listens at the first of `own` that is free, and the others try each of `addresses` in turn.
  std::vector<std::string> own;
  std::vector<std::string> addresses;
  /// The user's token bound to this job, so that two jobs which share one still never meet.
  std::string token;
};

}  // namespace lockstep::detail
