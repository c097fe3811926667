#pragma once

#include <deque>

#include "launch/messages/join_info.hpp"
#include "launch/pools/remote_pool.hpp"
#include "launch/process/signals.hpp"

namespace lockstep::launch {

/// A job's agents: those that it starts, and with a job file those that come by themselves.
class Fleet {
 public:
  /// Both must outlive it. With `has_vendor`, agents leave it to a vendor's launcher to start the ranks.
  Fleet(const Job& job, Venue& venue, bool has_vendor = false);

  /// A link stays where it is for as long as the fleet lives.
  AgentLink& summon(const HostSlots& host);
  /// Those that came by themselves since the last call.
  std::vector<AgentLink*> take_joiners() { return std::exchange(joiners_, {}); }
  void start(AgentLink& agent, int rank, int place, int places);

  /// What to wait on, besides SIGCHLD. One of them is ready at every beat.
  [[nodiscard]] std::vector<pollfd> interests() const;
  void note(const ChildChange& change);
  /// Never blocks.
  std::vector<RankChange> advance();
  /// Dismisses every agent, and waits for what they hold, unless a signal comes.
  void disband(const std::string& cause, Signals& signals);

  [[nodiscard]] bool awaits_any() const;
  [[nodiscard]] std::vector<HostFailure> failures() const;
  /// Where other hosts reach this one. Empty while the job keeps to loopback.
  [[nodiscard]] std::string own_address() const;
  /// Where they reach the ranks of an agent that is ready.
  [[nodiscard]] std::string address_of(const AgentLink& agent) const;
  [[nodiscard]] Seconds time_to_start() const { return time_to_start_; }

 private:
  [[nodiscard]] Invitation invitation(int ticket) const;
  void admit(Channel channel, const Record& hello);
  void screen_strangers();

  const Job& job_;
  Venue& venue_;
  bool has_vendor_;
  Seconds time_to_start_;
  Seconds patience_;
  Descriptor listener_;
  Descriptor ticker_;
  std::optional<JobFile> job_file_;
  /// Connections that have not said who they are.
  std::deque<Channel> strangers_;
  /// By ticket.
  std::deque<AgentLink> agents_;
  std::vector<AgentLink*> joiners_;
  /// The first of our addresses that worked from another host.
  std::string dialled_;
};

}  // namespace lockstep::launch
