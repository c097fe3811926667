#pragma once

#include "collectives/elastic/group_state.hpp"
#include "launch/discovery.hpp"
#include "launch/pools/agent_set.hpp"
#include "launch/pools/rank_pool.hpp"

namespace lockstep::launch {

/// The processes of an elastic job. It keeps a worker in each slot that the job has, here and on other hosts,
/// as slots come and go.
class Workforce {
 public:
  struct Departure {
    elastic::WorkerId worker;
    /// A sentence, unless it ended well or because it was asked to.
    std::string loss;
    /// It is only out of sight, and may still be at work.
    bool may_live_on = false;
  };

  /// Both must outlive it.
  Workforce(const Job& job, Venue& venue);

  /// Has a vendor's launcher fill every slot, once. Only for a job on this host.
  void start_all_through(const Availability& vendor);

  /// What to wait on, besides SIGCHLD.
  [[nodiscard]] std::vector<pollfd> interests() const;
  /// The workers that have ended since the last call. Never blocks.
  std::vector<Departure> advance();
  /// Starts, replaces and ends workers as is due.
  void tend(const elastic::GroupState& roll);
  /// Sends every worker SIGTERM.
  void wind_down();
  /// Kills what is left.
  void disband(const std::string& cause, Signals& signals);

  [[nodiscard]] bool awaits_hosts() const { return fleet_ && fleet_->awaits_any(); }
  /// The slots on hosts that are ready.
  [[nodiscard]] int slots() const;
  [[nodiscard]] bool has_workers() const;
  [[nodiscard]] bool is_anyone_coming() const;
  [[nodiscard]] std::vector<HostFailure> failed_hosts() const;

 private:
  /// One slot.
  struct Chair {
    elastic::WorkerId worker = elastic::nobody;
    /// Only on this host.
    std::optional<Process> process;
    /// While it is empty: when to fill it, unless it is to stay so.
    std::optional<Deadline> refill = Deadline(Seconds(0));
    /// Workers in a row that ended here without becoming a member.
    int false_starts = 0;
    /// Once its worker is a member: when the others have surely seen that.
    std::optional<Deadline> settled;
    /// While its worker is stopped, and once it was asked to leave: when to kill it.
    std::optional<Deadline> frozen;
    std::optional<Deadline> notice;
    /// While it is stopped and no other member runs: when to stop waiting for it.
    std::optional<Deadline> reprieve;

    [[nodiscard]] bool is_taken() const { return worker != elastic::nobody; }
    [[nodiscard]] bool is_wanted() const { return is_taken() || refill; }
  };
  /// One host. Its chairs from `host.slots` on are being given up.
  struct Post {
    enum class Kind : std::uint8_t { local, summoned, joined };
    HostSlots host;
    Kind kind;
    AgentLink* agent = nullptr;
    std::vector<Chair> chairs;
    std::string last_loss;

    [[nodiscard]] bool is_ready() const;
  };

  void set_hosts(const std::vector<HostSlots>& hosts);
  void follow_crew();
  void welcome(AgentLink& joiner);
  void note(Post& post, Chair& chair, int status);
  /// If every worker is stopped, none has kept another waiting, and each gets its whole timeout again.
  void forgive_suspension();
  void note_failure(Post& post);
  void vacate(Post& post, Chair& chair, std::string loss, Seconds first_wait);
  void tend_agent(Post& post);
  void tend_worker(Post& post, int place, const elastic::GroupState& roll);
  void seat_worker(Post& post, int place);
  void signal(Post& post, Chair& chair, int number);
  /// Those who have not been asked to leave.
  [[nodiscard]] int staying() const;
  /// Whether a frozen worker has been waited for long enough.
  bool is_overdue(Chair& chair, const elastic::GroupState& roll);
  [[nodiscard]] bool is_state_safe(const elastic::GroupState& roll) const;

  const Job& job_;
  Venue& venue_;
  Seconds timeout_;
  int most_workers_;
  std::optional<Fleet> fleet_;
  std::optional<Discovery> discovery_;
  std::unique_ptr<SignalledCrew> crew_;
  std::vector<Post> posts_;
  elastic::WorkerId next_worker_ = 0;
  std::vector<Departure> departures_;
  bool is_winding_down_ = false;
};

}  // namespace lockstep::launch
