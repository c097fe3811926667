#include "suites/drills/director.hpp"

#include <thread>

namespace lockstep::drill {
namespace {

/// For the members to hear of an applicant, and for a victim to get into a vendor's call.
constexpr Seconds time_to_notice{0.02};
constexpr Seconds time_to_enter{0.005};

}  // namespace

void Director::hear(const Cue& cue) {
  const Whereabouts& where = cue.where;
  if (cue.kind == Cue::Kind::asked_to_join) {
    applicants_.insert(cue.worker);
  } else {
    latest_.insert_or_assign({where.generation, where.rank}, cue);
    logbook_.note_generation(where.generation, cue.time);
  }
  if (cue.kind == Cue::Kind::resumed) {
    first_generation_ = first_generation_.value_or(where.generation);
    if (applicants_.erase(cue.worker) > 0 && where.generation > *first_generation_) ++newcomers_;
  }
  if (cue.kind == Cue::Kind::stepped) logbook_.note_step(where, cue.time);
  if (cue.kind == Cue::Kind::held) held_.push_back(cue);

  // Each answer may change what the others are held for.
  for (;;) {
    if (const Fault* fault = logbook_.pending(); fault && fault->action == Action::join && newcomers_ > 0) {
      --newcomers_;
      logbook_.strike({}, where);
      continue;
    }
    const auto answered = std::ranges::find_if(held_, [this](const Cue& held) { return answer(held); });
    if (answered == held_.end()) return;
    held_.erase(answered);
  }
}

bool Director::answer(const Cue& cue) {
  if (logbook_.may_strike_in(cue.where.generation)) {
    const Fault& fault = *logbook_.pending();
    if (cue.is_gate_of(fault) && !answer_at_gate()) return false;
    const bool is_trigger = cue.is_place_of(fault) &&
                            cue.where.rank == (cue.is_at_door ? fault.bystander() : fault.ranks.front());
    if (is_trigger && std::ranges::max(fault.ranks) < cue.where.ranks) return answer_at_place(cue, fault);
  }
  release(cue);
  return true;
}

bool Director::answer_at_gate() {
  logbook_.wake_sleepers();
  std::erase_if(applicants_, [this](const Target& worker) { return logbook_.was_lost(worker); });
  if (applicants_.empty()) return false;
  std::this_thread::sleep_for(time_to_notice);
  return true;
}

// No hook reaches into a vendor's collective. A bystander is held before it instead, so that the victim,
// once it has entered, has sent what it can and cannot leave.
bool Director::answer_at_place(const Cue& cue, const Fault& fault) {
  std::vector<Target> victims;
  for (const int rank : fault.ranks) {
    const auto seat = latest_.find({cue.where.generation, rank});
    if (seat == latest_.end()) return false;
    const Cue& last = seat->second;
    if (logbook_.was_lost(last.worker)) return release(cue), true;
    if (cue.is_at_door && victims.empty()) {
      const bool is_held = std::ranges::count(held_, last.worker, &Cue::worker) > 0;
      if (is_held || last.phase != cue.phase || last.where.step != cue.where.step) return false;
    }
    victims.push_back(last.worker);
  }
  const bool runs_on = fault.delay.count() > 0;
  if (cue.is_at_door) std::this_thread::sleep_for(time_to_enter);
  if (runs_on) release(cue);
  std::this_thread::sleep_for(fault.delay);
  logbook_.strike(victims, cue.where);
  if (!runs_on) release(cue);
  return true;
}

void Director::release(const Cue& cue) const {
  cue.worker.signal(release_signal(), static_cast<int>(logbook_.strikes().size()));
}

}  // namespace lockstep::drill
