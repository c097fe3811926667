#pragma once

#include "collectives/elastic/journal.hpp"
#include "collectives/launch/children.hpp"
#include "collectives/launch/signals.hpp"
#include "collectives/launch/venue.hpp"

namespace lockstep::launch {

/// One elastic job. The workers settle membership among themselves, in the journal. This only writes their
/// deaths there, which is quicker than their finding out, and replaces them if asked.
class ElasticSupervisor {
 public:
  explicit ElasticSupervisor(const Job& job);
  Outcome run();

 private:
  struct Chair {
    /// Empty once its worker has ended.
    std::optional<Process> process;
    elastic::WorkerId worker = elastic::nobody;
    /// Set while its worker is stopped: when that has lasted a timeout.
    std::optional<Deadline> frozen;
    std::optional<Deadline> refill;
    /// Workers in a row that ended here without becoming a member.
    int false_starts = 0;
  };

  void seat_worker(int rank);
  void turn(Seconds span);
  void note_end(int rank, int status);
  void note_event(const elastic::Roll& roll);
  void tend(int rank);
  [[nodiscard]] bool is_anyone_coming() const;
  void wind_down();
  void say(const std::string& line);
  Outcome judge();

  const Job& job_;
  Seconds timeout_;
  Signals signals_;
  Adoption adoption_;
  Venue venue_;
  elastic::Journal journal_;
  std::vector<Chair> chairs_;
  elastic::WorkerId next_worker_ = 0;
  /// As of the last event.
  elastic::Roll roll_;
  /// The first worker to end badly, and the keeper if it did, each as a sentence.
  std::string first_loss_;
  std::string keepers_loss_;
  int interruption_ = 0;
  bool is_winding_down_ = false;
};

}  // namespace lockstep::launch
