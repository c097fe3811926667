// What a drill does to a job, and its text: kill:1@5:collective,join@9. See docs/guides/drills.md.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace lockstep::drill {

enum class Action : std::uint8_t {
  kill,
  term,
  stall,   ///< SIGSTOP, and SIGCONT well within the timeout.
  freeze,  ///< SIGSTOP for good.
  wake,    ///< SIGSTOP, and SIGCONT once the job has gone on without it.
  join,    ///< No signal: the job waits for a newcomer.
};

enum class Phase : std::uint8_t {
  // Of a step.
  start,
  epoch,
  backward,
  window,
  collective,
  last_collective,
  update,
  commit,
  // Of a reset.
  abort,
  reset,
  transfer,
};

std::string_view name_of(Action action);
std::string_view name_of(Phase phase);

struct Fault {
  Action action = Action::kill;
  /// In the generation of that moment. The first is the one that must reach the phase.
  std::vector<int> ranks;
  /// The first step at which it may strike. For a join or a transfer, where the job waits for a newcomer.
  std::int64_t step = 0;
  Phase phase = Phase::start;
  /// The victims run on for this long before the signal.
  std::chrono::microseconds delay{0};

  bool operator==(const Fault&) const = default;
  [[nodiscard]] std::string text() const;

  /// The job must go on without the victims.
  [[nodiscard]] bool is_loss() const { return action != Action::stall && action != Action::join; }
  [[nodiscard]] bool is_in_reset() const {
    return phase == Phase::abort || phase == Phase::reset || phase == Phase::transfer;
  }
  [[nodiscard]] bool awaits_newcomer() const {
    return action == Action::join || (phase == Phase::transfer && step > 0);
  }
  /// The lowest rank that is no victim.
  [[nodiscard]] int bystander() const;
};

/// The faults strike in this order.
using Script = std::vector<Fault>;

/// Refuses a fault that is malformed, and steps that go back.
Script parse_script(std::string_view text);
std::string text_of(const Script& script);

/// What the job that a script is for can do.
struct JobTraits {
  int ranks = 4;
  std::int64_t steps = 20;
  std::int64_t steps_per_epoch = 5;
  /// False where a loss restarts the job from a checkpoint.
  bool reforms = true;
  bool takes_newcomers = true;
};

/// Refuses a fault that plainly cannot strike there.
void check_script(const Script& script, const JobTraits& traits);

}  // namespace lockstep::drill
