#pragma once

#include <map>

#include "launch/cause.hpp"
#include "launch/job_services.hpp"
#include "launch/pools/agent_set.hpp"
#include "launch/pools/rank_pool.hpp"
#include "launch/process/children.hpp"
#include "launch/process/signals.hpp"

namespace lockstep::launch {

/// One job, from its start to its end: it watches until something goes wrong, gives the other ranks a moment
/// to say what they saw, sends SIGTERM, and then kills what is left.
class Supervisor {
 public:
  /// `vendor` is empty for our own engines.
  Supervisor(const Job& job, const std::optional<Availability>& vendor);
  Outcome run();

 private:
  void watch();
  void wait_for_ranks(Seconds span, bool stopped_too);
  void turn(Seconds span);
  void note(const RankChange& change);
  void note_signal(int number);
  /// Whether someone has stopped all ranks, so that none waits for another.
  [[nodiscard]] bool is_suspended() const;
  void restart_suspicions();
  [[nodiscard]] bool any_left(bool stopped_too) const;
  [[nodiscard]] std::optional<Complaint> complaint_of(int rank) const;
  void name_hosts(Outcome& outcome, const std::vector<HostFailure>& failures) const;
  Outcome judge();

  const Job& job_;
  Seconds timeout_;
  bool has_vendors_launcher_;
  Signals signals_;
  Adoption adoption_;
  Venue venue_;
  std::optional<Fleet> fleet_;
  std::unique_ptr<Crew> crew_;

  std::vector<Evidence> evidence_;
  /// For ranks that are stopped, or that a rank gave up on before it exited with status 0.
  struct Suspicion {
    Deadline deadline;
    int raised_by;
    int stopped_by = 0;
  };
  std::map<int, Suspicion> suspects_;
  /// The rank whose trouble was seen first, or -1.
  int first_seen_ = -1;
  /// An ending that is no rank's fault.
  std::optional<Outcome> verdict_;
  int interruption_ = 0;
  int interruptions_ = 0;
  bool has_told_of_suspension_ = false;
  bool terminated_ = false;
};

}  // namespace lockstep::launch
