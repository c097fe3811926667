#include "suites/drills/fault_log.hpp"

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

namespace lockstep::drill {
namespace {

constexpr Seconds stall_time{0.05};

int signal_of(Action action) {
  if (action == Action::kill) return SIGKILL;
  return action == Action::term ? SIGTERM : SIGSTOP;
}

}  // namespace

const Fault* FaultLog::pending() const {
  return injected_.size() < script_.size() ? &script_[injected_.size()] : nullptr;
}

bool FaultLog::may_inject_in(std::int64_t generation) const {
  return pending() != nullptr && generation >= lost_in_ + (pending()->phase == Phase::abort ? 0 : 1);
}

void FaultLog::inject(const std::vector<ProcessId>& victims, const JobPosition& where) {
  const Fault& fault = *pending();
  const Clock::time_point now = Clock::now();
  bool reached_all = true;
  for (const ProcessId& victim : victims) reached_all = victim.signal(signal_of(fault.action)) && reached_all;
  if (fault.action == Action::stall) {
    std::this_thread::sleep_for(stall_time);
    for (const ProcessId& victim : victims) victim.signal(SIGCONT);
  }
  if (fault.action == Action::wake) stopped_.insert(stopped_.end(), victims.begin(), victims.end());
  if (!reached_all) return;
  injected_.push_back({fault, where.step});
  if (!fault.is_loss()) return;
  if (fault.action != Action::wake) lost_.insert(lost_.end(), victims.begin(), victims.end());
  lost_in_ = where.generation;
  if (stepping_.ranks == 0) stepping_ = where;
  if (!outage_start_) outage_start_ = now;
}

void FaultLog::wake_stopped() {
  for (const ProcessId& worker : std::exchange(stopped_, {})) worker.signal(SIGCONT);
}

void FaultLog::note_generation(std::int64_t generation, Clock::time_point time) {
  if (stepping_.ranks > 0 && generation > stepping_.generation && !outage_start_) outage_start_ = time;
}

void FaultLog::note_step(const JobPosition& where, Clock::time_point time) {
  if (where.generation <= std::max(stepping_.generation, lost_in_)) return;
  if (outage_start_)
    outages_.push_back({where.step, stepping_.ranks, where.ranks, time - *outage_start_,
                        injected_.empty() ? 0 : injected_.back().step});
  outage_start_.reset();
  stepping_ = where;
  wake_stopped();
}

bool FaultLog::was_lost(const ProcessId& worker) const { return std::ranges::count(lost_, worker) > 0; }

std::int64_t FaultLog::kills() const {
  std::int64_t count = 0;
  for (const InjectedFault& done : injected_)
    count += done.fault.action == Action::kill ? std::ssize(done.fault.ranks) : 0;
  return count;
}

}  // namespace lockstep::drill
