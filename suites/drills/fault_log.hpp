// The signals of one round, and how the job recovered from them.
#pragma once

#include <optional>

#include "lib/deadline.hpp"
#include "lib/milestone.hpp"
#include "suites/drills/process_id.hpp"
#include "suites/drills/script.hpp"

namespace lockstep::drill {

struct InjectedFault {
  Fault fault;
  /// The step that the job was making.
  std::int64_t step = 0;
};

/// From a loss, or else from the first sign of a new generation, to the end of the next step.
struct Outage {
  /// That step.
  std::int64_t step = 0;
  int ranks_before = 0;
  int ranks_after = 0;
  Seconds time{0};
  /// The step of the last fault before it, which is the later one if the job went back to a commit.
  std::int64_t struck_step = 0;
};

/// Sends the signals of a script's faults in turn, and keeps which have struck and the outages that followed.
class FaultLog {
 public:
  explicit FaultLog(Script script) : script_(std::move(script)) {}

  /// The next to strike; null after the last.
  [[nodiscard]] const Fault* pending() const;
  /// Whether that may strike in the generation: after a loss the ranks are those of a later one.
  [[nodiscard]] bool may_inject_in(std::int64_t generation) const;
  /// Sends the pending fault's signals. It has struck only if all victims were there to get them.
  void inject(const std::vector<ProcessId>& victims, const JobPosition& where);
  /// Continues those who were stopped until the job had gone on.
  void wake_stopped();

  void note_generation(std::int64_t generation, Clock::time_point time);
  /// A step was finished.
  void note_step(const JobPosition& where, Clock::time_point time);

  [[nodiscard]] const Script& script() const { return script_; }
  [[nodiscard]] const std::vector<InjectedFault>& injected() const { return injected_; }
  [[nodiscard]] const std::vector<Outage>& outages() const { return outages_; }
  [[nodiscard]] bool was_lost(const ProcessId& worker) const;
  [[nodiscard]] bool has_recovered() const { return stepping_.generation > lost_in_; }
  /// The processes that got a SIGKILL.
  [[nodiscard]] std::int64_t kills() const;

 private:
  Script script_;
  std::vector<InjectedFault> injected_;
  std::vector<Outage> outages_;
  std::vector<ProcessId> lost_;
  std::vector<ProcessId> stopped_;
  std::int64_t lost_in_ = -1;
  /// The latest generation that made a step, or before that the one that was struck.
  JobPosition stepping_{.generation = -1};
  std::optional<Clock::time_point> outage_start_;
};

}  // namespace lockstep::drill
