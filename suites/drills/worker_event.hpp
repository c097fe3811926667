// What a drill's workers and its director say to each other.
//
// A worker that reaches a place where a fault may be due reports a cue, and holds there. The director, in the
// launcher, sends the fault's signal if it is due, and then the release, which says how many have struck.
#pragma once

#include <csignal>

#include "lib/deadline.hpp"
#include "lib/milestone.hpp"
#include "lib/results/record.hpp"
#include "suites/drills/script.hpp"
#include "suites/drills/target.hpp"

namespace lockstep::drill {

inline int release_signal() { return SIGRTMIN + 3; }

/// The steps that a job may make during a fault's delay, so that a slow director cannot miss the job.
inline constexpr int longest_run_on = 3;

struct Cue {
  enum class Kind : std::uint8_t {
    asked_to_join,
    seated,
    resumed,
    /// It has made its first step of the generation.
    stepped,
    held,
  };
  Kind kind = Kind::held;
  Target worker;
  Whereabouts where;
  Phase phase = Phase::start;
  /// Before a vendor's call, and not yet inside.
  bool is_at_door = false;
  Clock::time_point time = Clock::now();

  [[nodiscard]] Record to_record() const;
  static Cue from(const Record& record);

  /// Whether this is the fault's place, on whichever rank.
  [[nodiscard]] bool is_place_of(const Fault& fault) const {
    return fault.action != Action::join && phase == fault.phase &&
           (fault.is_in_reset() || where.step >= fault.step);
  }
  /// Whether the job waits here for the fault's newcomer.
  [[nodiscard]] bool is_gate_of(const Fault& fault) const {
    return fault.awaits_newcomer() && phase == Phase::start && where.rank == 0 && where.step >= fault.step;
  }
};

}  // namespace lockstep::drill
