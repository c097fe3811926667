// What a drill's workers tell its FaultInjector.
//
// A worker that reaches a place where a fault may be due reports that, and holds there. The injector, in the
// launcher, sends the fault's signal if it is due, and then the release, which says how many have struck.
#pragma once

#include <csignal>

#include "lib/deadline.hpp"
#include "lib/milestone.hpp"
#include "suites/drills/process_id.hpp"
#include "suites/drills/script.hpp"

namespace lockstep::drill {

inline int release_signal() { return SIGRTMIN + 3; }

/// The steps that a job may make during a fault's delay, so that a slow injector cannot miss the job.
inline constexpr int most_steps_in_delay = 3;

struct WorkerEvent {
  enum class Kind : std::uint8_t {
    asked_to_join,
    entered_generation,
    resumed,
    /// It has made its first step of the generation.
    stepped,
    held,
  };
  Kind kind = Kind::held;
  ProcessId worker;
  JobPosition where;
  Phase phase = Phase::start;
  /// Before a vendor's call, and not yet inside.
  bool is_before_vendor_call = false;
  Clock::time_point time = Clock::now();

  /// Whether this is the fault's place, on whichever rank.
  [[nodiscard]] bool is_place_of(const Fault& fault) const {
    return fault.action != Action::join && phase == fault.phase &&
           (fault.is_in_reset() || where.step >= fault.step);
  }
  /// Whether the job waits here for the fault's newcomer.
  [[nodiscard]] bool awaits_newcomer_for(const Fault& fault) const {
    return fault.awaits_newcomer() && phase == Phase::start && where.rank == 0 && where.step >= fault.step;
  }
};

}  // namespace lockstep::drill
