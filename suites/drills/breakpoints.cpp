#include "suites/drills/actor.hpp"

#include <semaphore.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "launch/worker.hpp"
#include "suites/drills/cues.hpp"

namespace lockstep::drill {
namespace {

/// Long enough for a newcomer to start on a loaded machine.
constexpr time_t longest_hold_seconds = 15;

class Actor {
 public:
  explicit Actor(const Record& brief)
      : script_(parse_script(brief.text("script"))),
        steps_(brief.integer("steps")),
        steps_per_epoch_(brief.integer("steps_per_epoch")) {
    sem_init(&released, 0, 0);
    struct sigaction action {};
    action.sa_sigaction = [](int /*number*/, siginfo_t* info, void* /*context*/) {
      struck = info->si_value.sival_int;
      sem_post(&released);
    };
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(release_signal(), &action, nullptr);
  }

  void pass(Milestone milestone, const Whereabouts& given) {
    const std::scoped_lock lock(mutex_);
    switch (milestone) {
      case Milestone::asked_to_join:
        return tell(Cue::Kind::asked_to_join);
      case Milestone::seated:
        is_elastic_ = true;
        enter(given);
        tell(Cue::Kind::seated);
        return reach(Phase::reset);
      case Milestone::in_transfer:
        return reach(Phase::transfer);
      case Milestone::aborted:
        return reach(Phase::abort);
      case Milestone::resumed:
        if (!is_elastic_) enter(given);
        where_.step = given.step;
        return tell(Cue::Kind::resumed);
      case Milestone::step_begins:
        return begin_step(given.step);
      case Milestone::in_backward:
        collective_ = Phase::collective;
        return reach(Phase::backward);
      case Milestone::between_passes:
        return reach(Phase::window);
      case Milestone::last_collective_begins:
        collective_ = Phase::last_collective;
        return;
      case Milestone::in_collective:
      case Milestone::before_vendor_call:
        if (collective_) reach(*collective_, milestone == Milestone::before_vendor_call);
        return;
      case Milestone::before_update:
        collective_.reset();
        return reach(Phase::update);
      case Milestone::in_commit:
        if (!std::exchange(has_stepped_, true)) tell(Cue::Kind::stepped);
        return reach(Phase::commit);
    }
  }

 private:
  void enter(const Whereabouts& generation) {
    where_ = generation;
    has_stepped_ = false;
    collective_.reset();
    reached_.clear();
  }

  void begin_step(std::int64_t step) {
    where_.step = step;
    collective_.reset();
    reached_.clear();
    if (step > 1 && (step - 1) % steps_per_epoch_ == 0) reach(Phase::epoch);
    reach(Phase::start);
  }

  void tell(Cue::Kind kind) const { report(Cue{kind, self_, where_}.to_record()); }

  void reach(Phase phase, bool is_at_door = false) {
    if (!reached_.insert(phase).second) return;
    const Cue cue{Cue::Kind::held, self_, where_, phase, is_at_door};
    const auto concerns_me = [&](const Fault& fault) { return concerns(fault, cue); };
    if (is_abandoned_ || std::none_of(script_.begin() + struck, script_.end(), concerns_me)) return;
    report(cue.to_record());
    timespec end{};
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += longest_hold_seconds;
    is_abandoned_ = TEMP_FAILURE_RETRY(sem_timedwait(&released, &end)) != 0;
  }

  [[nodiscard]] bool concerns(const Fault& fault, const Cue& cue) const {
    if (cue.is_gate_of(fault)) return true;
    const int rank = where_.rank;
    if (cue.is_place_of(fault) &&
        (rank == fault.ranks.front() || (cue.is_at_door && rank == fault.bystander())))
      return true;
    // A director that is waiting out the delay releases nobody.
    return fault.delay.count() > 0 && cue.phase == Phase::start && rank == 0 &&
           where_.step >= std::min(fault.step + longest_run_on, steps_);
  }

  static inline sem_t released;
  static inline std::atomic<int> struck = 0;

  Script script_;
  std::int64_t steps_;
  std::int64_t steps_per_epoch_;
  Target self_ = Target::self();
  std::mutex mutex_;
  Whereabouts where_;
  /// The phase that a collective would now be.
  std::optional<Phase> collective_;
  /// In this step, or in this reset.
  std::set<Phase> reached_;
  bool is_elastic_ = false;
  bool has_stepped_ = false;
  bool is_abandoned_ = false;
};

}  // namespace

Record brief_for(const Script& script, const Arena& arena) {
  Record brief;
  brief.set("script", text_of(script)).set("steps", arena.steps);
  return brief.set("steps_per_epoch", arena.steps_per_epoch);
}

void follow_script(const Record& brief) {
  static Actor actor(brief);
  milestone_hook = [](Milestone milestone, const Whereabouts& where) { actor.pass(milestone, where); };
}

}  // namespace lockstep::drill
