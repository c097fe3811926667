// Ranks that agents start.
#pragma once

#include <set>

#include "launch/pools/agent_set.hpp"

namespace lockstep::launch {

/// Those of a job that is not elastic. None starts unless every host does.
class AgentCrew : public Crew {
 public:
  /// The fleet must outlive it.
  AgentCrew(const Job& job, Fleet& fleet);

  [[nodiscard]] std::vector<pollfd> interests() const override { return fleet_.interests(); }
  std::vector<RankChange> changes() override;
  /// It waits for every host, so that all who fail are named.
  [[nodiscard]] std::string collapse() const override;
  [[nodiscard]] Seconds grace() const override { return Seconds(1); }
  void terminate() override;
  [[nodiscard]] bool any_running() const override { return !running_.empty(); }

 protected:
  virtual void start();

  Fleet& fleet_;
  /// For each rank, the index of its agent.
  std::vector<int> places_;
  std::vector<AgentLink*> agents_;
  std::set<int> running_;

 private:
  bool has_started_ = false;
};

/// The same through the vendor's launcher, as vendor_post.hpp describes. What that says is printed.
std::unique_ptr<Crew> start_on_hosts_through(const Availability& vendor, const Job& job, Fleet& fleet,
                                             Console& console);

}  // namespace lockstep::launch
