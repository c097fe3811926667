#include "launch/hosts/agent_crew.hpp"

namespace lockstep::launch {

AgentCrew::AgentCrew(const Job& job, Fleet& fleet) : fleet_(fleet), places_(job.cluster.place(job.ranks)) {
  for (int host = 0; host <= places_.back(); ++host)
    agents_.push_back(&fleet.summon(job.cluster.hosts[host]));
}

std::vector<RankChange> AgentCrew::changes() {
  while (const auto change = next_child_change()) fleet_.note(*change);
  std::vector<RankChange> changes = fleet_.advance();
  if (!fleet_.awaits_any() && fleet_.failures().empty() && !std::exchange(has_started_, true)) start();
  for (const RankChange& change : changes) {
    if (has_ended(change.status)) running_.erase(change.rank);
  }
  std::erase_if(running_, [this](int rank) { return agents_[places_[rank]]->is_over(); });
  return changes;
}

std::string AgentCrew::collapse() const {
  return fleet_.awaits_any() ? "" : describe_failures(fleet_.failures());
}

void AgentCrew::terminate() {
  has_started_ = true;
  for (const int rank : running_) agents_[places_[rank]]->signal(rank, SIGTERM);
}

void AgentCrew::start() {
  for (int rank = 0; rank < std::ssize(places_); ++rank) {
    const auto [first, end] = std::equal_range(places_.begin(), places_.end(), places_[rank]);
    fleet_.start(*agents_[places_[rank]], rank, rank - static_cast<int>(first - places_.begin()),
                 static_cast<int>(end - first));
    running_.insert(rank);
  }
}

}  // namespace lockstep::launch
