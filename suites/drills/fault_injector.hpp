// The launcher's side of a drill on our own workers.
#pragma once

#include <map>
#include <set>

#include "suites/drills/cues.hpp"
#include "suites/drills/logbook.hpp"

namespace lockstep::drill {

class Director {
 public:
  explicit Director(Logbook& logbook) : logbook_(logbook) {}

  /// Cues of different workers may come in any order. It sleeps through a fault's delay.
  void hear(const Cue& cue);

 private:
  /// False if the worker must hold on.
  bool answer(const Cue& cue);
  bool answer_at_gate();
  bool answer_at_place(const Cue& cue, const Fault& fault);
  void release(const Cue& cue) const;

  Logbook& logbook_;
  /// By generation and rank.
  std::map<std::pair<std::int64_t, int>, Cue> latest_;
  std::vector<Cue> held_;
  /// They have asked to join, and do not yet hold the state.
  std::set<Target> applicants_;
  std::optional<std::int64_t> first_generation_;
  /// Those who have joined the running job, and whom no `join` has claimed.
  int newcomers_ = 0;
};

}  // namespace lockstep::drill
