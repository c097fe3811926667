#include "suites/drills/breakpoints.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

namespace lockstep::drill {
namespace {

/// Long enough for a newcomer to start on a loaded machine.
constexpr Seconds longest_hold{15};

/// Follows this worker's milestones, and holds it at those that one of the remaining faults names.
class Breakpoints {
 public:
  Breakpoints(Script script, const JobTraits& traits, OnWorkerEvent send)
      : script_(std::move(script)), traits_(traits), send_(std::move(send)) {
    // Later threads inherit the mask, so a release waits for await_release().
    sigemptyset(&release_);
    sigaddset(&release_, release_signal());
    pthread_sigmask(SIG_BLOCK, &release_, nullptr);
  }

  void pass(Milestone milestone, const JobPosition& given) {
    const std::scoped_lock lock(mutex_);
    switch (milestone) {
      case Milestone::asked_to_join:
        return tell(WorkerEvent::Kind::asked_to_join);
      case Milestone::in_generation:
        is_elastic_ = true;
        enter(given);
        tell(WorkerEvent::Kind::entered_generation);
        return reach(Phase::reset);
      case Milestone::in_transfer:
        return reach(Phase::transfer);
      case Milestone::aborted:
        return reach(Phase::abort);
      case Milestone::resumed:
        if (!is_elastic_) enter(given);
        where_.step = given.step;
        return tell(WorkerEvent::Kind::resumed);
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
        if (!std::exchange(has_stepped_, true)) tell(WorkerEvent::Kind::stepped);
        return reach(Phase::commit);
    }
  }

 private:
  void enter(const JobPosition& generation) {
    where_ = generation;
    has_stepped_ = false;
    collective_.reset();
    reached_.clear();
  }

  void begin_step(std::int64_t step) {
    where_.step = step;
    collective_.reset();
    reached_.clear();
    if (step > 1 && (step - 1) % traits_.steps_per_epoch == 0) reach(Phase::epoch);
    reach(Phase::start);
  }

  void tell(WorkerEvent::Kind kind) const { send_({kind, self_, where_}); }

  void reach(Phase phase, bool is_before_vendor_call = false) {
    if (!reached_.insert(phase).second) return;
    const WorkerEvent event{WorkerEvent::Kind::held, self_, where_, phase, is_before_vendor_call};
    const auto concerns_me = [&](const Fault& fault) { return concerns(fault, event); };
    if (is_abandoned_ || std::none_of(script_.begin() + injected_, script_.end(), concerns_me)) return;
    send_(event);
    is_abandoned_ = !await_release();
  }

  bool await_release() {
    constexpr timespec nap{.tv_nsec = std::chrono::nanoseconds(RunningClock::nap).count()};
    for (const Deadline deadline(longest_hold); !deadline.passed();) {
      siginfo_t release{};
      if (sigtimedwait(&release_, &release, &nap) < 0) continue;
      injected_ = release.si_value.sival_int;
      return true;
    }
    return false;
  }

  [[nodiscard]] bool concerns(const Fault& fault, const WorkerEvent& event) const {
    if (event.awaits_newcomer_for(fault)) return true;
    const int rank = where_.rank;
    if (event.is_place_of(fault) &&
        (rank == fault.ranks.front() || (event.is_before_vendor_call && rank == fault.bystander())))
      return true;
    // An injector that is waiting out the delay releases nobody.
    return fault.delay.count() > 0 && event.phase == Phase::start && rank == 0 &&
           where_.step >= std::min(fault.step + most_steps_in_delay, traits_.steps);
  }

  Script script_;
  JobTraits traits_;
  OnWorkerEvent send_;
  sigset_t release_{};
  /// The faults that had struck at the last release.
  int injected_ = 0;
  ProcessId self_ = ProcessId::self();
  std::mutex mutex_;
  JobPosition where_;
  /// The phase that a collective would now be.
  std::optional<Phase> collective_;
  /// In this step, or in this reset.
  std::set<Phase> reached_;
  bool is_elastic_ = false;
  bool has_stepped_ = false;
  bool is_abandoned_ = false;
};

}  // namespace

void set_breakpoints(const Script& script, const JobTraits& traits, const OnWorkerEvent& send) {
  static Breakpoints breakpoints(script, traits, send);
  milestone_hook = [](Milestone milestone, const JobPosition& where) { breakpoints.pass(milestone, where); };
}

}  // namespace lockstep::drill
