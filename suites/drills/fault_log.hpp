// The signals of one round, and how the job recovered from them.
#pragma once

#include <optional>

#include "lib/deadline.hpp"
#include "lib/milestone.hpp"
#include "suites/drills/script.hpp"
#include "suites/drills/target.hpp"

namespace lockstep::drill {

struct Strike {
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

class Logbook {
 public:
  explicit Logbook(Script script) : script_(std::move(script)) {}

  /// The next to strike; null after the last.
  [[nodiscard]] const Fault* pending() const;
  /// Whether that may strike in the generation: after a loss the ranks are those of a later one.
  [[nodiscard]] bool may_strike_in(std::int64_t generation) const;
  /// Sends the pending fault's signals. It has struck only if all victims were there to get them.
  void strike(const std::vector<Target>& victims, const Whereabouts& where);
  /// Continues those who were stopped until the job had gone on.
  void wake_sleepers();

  void note_generation(std::int64_t generation, Clock::time_point time);
  /// A step was finished.
  void note_step(const Whereabouts& where, Clock::time_point time);

  [[nodiscard]] const Script& script() const { return script_; }
  [[nodiscard]] const std::vector<Strike>& strikes() const { return strikes_; }
  [[nodiscard]] const std::vector<Outage>& outages() const { return outages_; }
  [[nodiscard]] bool was_lost(const Target& worker) const;
  [[nodiscard]] bool has_recovered() const { return stepping_.generation > lost_in_; }
  /// The processes that got a SIGKILL.
  [[nodiscard]] std::int64_t kills() const;

 private:
  Script script_;
  std::vector<Strike> strikes_;
  std::vector<Outage> outages_;
  std::vector<Target> lost_;
  std::vector<Target> sleepers_;
  std::int64_t lost_in_ = -1;
  /// The latest generation that made a step, or before that the one that was struck.
  Whereabouts stepping_{.generation = -1};
  std::optional<Clock::time_point> upset_;
};

}  // namespace lockstep::drill
