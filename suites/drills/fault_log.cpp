#include "suites/drills/logbook.hpp"

#include <algorithm>
#include <csignal>
#include <thread>

namespace lockstep::drill {
namespace {

constexpr Seconds stall_time{0.05};

int signal_of(Action action) {
  if (action == Action::kill) return SIGKILL;
  return action == Action::term ? SIGTERM : SIGSTOP;
}

}  // namespace

const Fault* Logbook::pending() const {
  return strikes_.size() < script_.size() ? &script_[strikes_.size()] : nullptr;
}

bool Logbook::may_strike_in(std::int64_t generation) const {
  return pending() != nullptr && generation >= lost_in_ + (pending()->phase == Phase::abort ? 0 : 1);
}

void Logbook::strike(const std::vector<Target>& victims, const Whereabouts& where) {
  const Fault& fault = *pending();
  const Clock::time_point now = Clock::now();
  bool reached_all = true;
  for (const Target& victim : victims) reached_all = victim.signal(signal_of(fault.action)) && reached_all;
  if (fault.action == Action::stall) {
    std::this_thread::sleep_for(stall_time);
    for (const Target& victim : victims) victim.signal(SIGCONT);
  }
  if (fault.action == Action::wake) sleepers_.insert(sleepers_.end(), victims.begin(), victims.end());
  if (!reached_all) return;
  strikes_.push_back({fault, where.step});
  if (!fault.is_loss()) return;
  if (fault.action != Action::wake) lost_.insert(lost_.end(), victims.begin(), victims.end());
  lost_in_ = where.generation;
  if (stepping_.ranks == 0) stepping_ = where;
  if (!upset_) upset_ = now;
}

void Logbook::wake_sleepers() {
  for (const Target& sleeper : std::exchange(sleepers_, {})) sleeper.signal(SIGCONT);
}

void Logbook::note_generation(std::int64_t generation, Clock::time_point time) {
  if (stepping_.ranks > 0 && generation > stepping_.generation && !upset_) upset_ = time;
}

void Logbook::note_step(const Whereabouts& where, Clock::time_point time) {
  if (where.generation <= std::max(stepping_.generation, lost_in_)) return;
  if (upset_)
    outages_.push_back({where.step, stepping_.ranks, where.ranks, time - *upset_,
                        strikes_.empty() ? 0 : strikes_.back().step});
  upset_.reset();
  stepping_ = where;
  wake_sleepers();
}

bool Logbook::was_lost(const Target& worker) const { return std::ranges::count(lost_, worker) > 0; }

std::int64_t Logbook::kills() const {
  std::int64_t count = 0;
  for (const Strike& strike : strikes_)
    count += strike.fault.action == Action::kill ? std::ssize(strike.fault.ranks) : 0;
  return count;
}

}  // namespace lockstep::drill
