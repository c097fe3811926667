#include "suites/drills/fault_injector.hpp"

#include <thread>

namespace lockstep::drill {
namespace {

/// For the members to hear of a worker that asks to join, and for a victim to get into a vendor's call.
constexpr Seconds time_to_notice{0.02};
constexpr Seconds time_to_enter{0.005};

}  // namespace

void FaultInjector::handle(const WorkerEvent& event) {
  const JobPosition& where = event.where;
  if (event.kind == WorkerEvent::Kind::asked_to_join) {
    joiners_.insert(event.worker);
  } else {
    latest_.insert_or_assign({where.generation, where.rank}, event);
    faults_.note_generation(where.generation, event.time);
  }
  if (event.kind == WorkerEvent::Kind::resumed) {
    first_generation_ = first_generation_.value_or(where.generation);
    if (joiners_.erase(event.worker) > 0 && where.generation > *first_generation_) ++newcomers_;
  }
  if (event.kind == WorkerEvent::Kind::stepped) faults_.note_step(where, event.time);
  if (event.kind == WorkerEvent::Kind::held) held_.push_back(event);

  // Each release may change what the others are held for.
  for (;;) {
    if (const Fault* fault = faults_.pending(); fault && fault->action == Action::join && newcomers_ > 0) {
      --newcomers_;
      faults_.inject({}, where);
      continue;
    }
    const auto released =
        std::ranges::find_if(held_, [this](const WorkerEvent& held) { return try_release(held); });
    if (released == held_.end()) return;
    held_.erase(released);
  }
}

bool FaultInjector::try_release(const WorkerEvent& event) {
  if (faults_.may_inject_in(event.where.generation)) {
    const Fault& fault = *faults_.pending();
    if (event.awaits_newcomer_for(fault) && !has_newcomer()) return false;
    const bool is_trigger =
        event.is_place_of(fault) &&
        event.where.rank == (event.is_before_vendor_call ? fault.bystander() : fault.ranks.front());
    if (is_trigger && std::ranges::max(fault.ranks) < event.where.ranks) return try_inject(event, fault);
  }
  release(event);
  return true;
}

bool FaultInjector::has_newcomer() {
  faults_.wake_stopped();
  std::erase_if(joiners_, [this](const ProcessId& worker) { return faults_.was_lost(worker); });
  if (joiners_.empty()) return false;
  std::this_thread::sleep_for(time_to_notice);
  return true;
}

// No hook reaches into a vendor's collective. A bystander is held before it instead, so that the victim,
// once it has entered, has sent what it can and cannot leave.
bool FaultInjector::try_inject(const WorkerEvent& event, const Fault& fault) {
  std::vector<ProcessId> victims;
  for (const int rank : fault.ranks) {
    const auto found = latest_.find({event.where.generation, rank});
    if (found == latest_.end()) return false;
    const WorkerEvent& last = found->second;
    if (faults_.was_lost(last.worker)) return release(event), true;
    if (event.is_before_vendor_call && victims.empty()) {
      const bool is_held = std::ranges::count(held_, last.worker, &WorkerEvent::worker) > 0;
      if (is_held || last.phase != event.phase || last.where.step != event.where.step) return false;
    }
    victims.push_back(last.worker);
  }
  const bool runs_on = fault.delay.count() > 0;
  if (event.is_before_vendor_call) std::this_thread::sleep_for(time_to_enter);
  if (runs_on) release(event);
  std::this_thread::sleep_for(fault.delay);
  faults_.inject(victims, event.where);
  if (!runs_on) release(event);
  return true;
}

void FaultInjector::release(const WorkerEvent& event) const {
  event.worker.signal(release_signal(), static_cast<int>(faults_.injected().size()));
}

}  // namespace lockstep::drill
