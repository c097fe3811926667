#pragma once

#include "collectives/elastic/journal.hpp"
#include "launch/worker_slots.hpp"

namespace lockstep::launch {

/// One elastic job. The workers settle membership among themselves, in the journal. This only writes their
/// deaths there, which is quicker than their finding out, and has its workforce start new ones.
class ElasticSupervisor {
 public:
  /// `vendor` is empty for our own engines.
  ElasticSupervisor(const Job& job, const std::optional<Availability>& vendor);
  Outcome run();

 private:
  std::shared_ptr<Store> journals_store();
  Outcome see_through();
  Outcome let_go(const std::string& cause);
  void configure();
  void look_around();
  void turn();
  void note_event(const elastic::GroupState& roll);
  /// Why a job that a vendor's launcher started cannot go on, if it cannot.
  [[nodiscard]] std::string vendors_dead_end() const;
  void wind_down();
  Outcome judge(bool is_late);

  const Job& job_;
  Seconds timeout_;
  bool is_vendors_;
  Signals signals_;
  Adoption adoption_;
  Venue venue_;
  elastic::Journal journal_;
  Workforce workforce_;
  /// As of the last event.
  elastic::GroupState roll_;
  RunningClock::time_point last_event_ = RunningClock::now();
  /// The first worker to end badly, and the keeper if it did, each as a sentence.
  std::string first_loss_;
  std::string keepers_loss_;
  int interruption_ = 0;
  /// Not yet in the journal.
  std::deque<Workforce::Departure> departures_;
  Deadline next_reading_{Seconds(0)};
  bool has_lost_sight_ = false;
};

}  // namespace lockstep::launch
