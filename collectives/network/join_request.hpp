// What ranks say when they meet: each its arrival, and someone the verdict on them all.
#pragma once

#include <array>
#include <bitset>

#include "collectives/transports/roster.hpp"

namespace lockstep {

/// Raise it with any change to what ranks send each other, or to which algorithm they choose.
inline constexpr std::uint32_t wire_version = 1;

struct Arrival {
  static Arrival of(const Meeting& meeting, Member self);
  /// What another version wrote comes out as version 0.
  static Arrival decode(const std::string& bytes);
  [[nodiscard]] std::string encode() const;

  std::uint32_t version = wire_version;
  std::int32_t size = 0;
  std::array<char, 64> method{};
  std::uint64_t tuning = 0;
  std::uint64_t machine = 0;
  std::uint64_t host = 0;
  std::bitset<1024> cpus;
  std::int32_t quota = 0;
  /// Where it awaits its parent, if the ranks meet in a tree.
  Endpoint door;
  Member member;
};

std::string arrival_key(const Meeting& meeting, int rank);
std::string verdict_key(const Meeting& meeting);

/// A verdict that seats them all.
std::string acceptance(const std::string& secret, const std::vector<Arrival>& arrivals);
std::size_t acceptance_bytes(int size);

std::string refusal(int culprit, ErrorCode code, const std::string& reason);
std::string refusal_of_absentee(const Meeting& meeting, int rank);
/// Empty when the rank fits in with rank 0.
std::string refusal_of_misfit(const Arrival& first, const Arrival& other, int rank);

/// For a verdict that does not seat this rank.
[[noreturn]] void throw_verdict(const Meeting& meeting, const std::string& verdict);
/// Throws any other verdict.
Roster roster_in(const Meeting& meeting, const std::string& verdict);

}  // namespace lockstep
