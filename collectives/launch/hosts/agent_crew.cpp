// Ranks that agents start.
#include <set>

#include "collectives/launch/hosts/fleet.hpp"

namespace lockstep::launch {
namespace {

class AgentCrew final : public Crew {
 public:
  AgentCrew(const Job& job, Fleet& fleet) : fleet_(fleet), places_(job.cluster->place(job.ranks)) {
    for (int host = 0; host <= places_.back(); ++host)
      agents_.push_back(&fleet.summon(job.cluster->hosts[host]));
  }

  [[nodiscard]] std::vector<pollfd> interests() const override { return fleet_.interests(); }

  std::vector<RankChange> changes() override {
    while (const auto change = next_child_change()) fleet_.note(*change);
    std::vector<RankChange> changes = fleet_.advance();
    if (!has_started_ && !fleet_.awaits_any() && fleet_.failures().empty()) start();
    for (const RankChange& change : changes) {
      if (has_ended(change.status)) running_.erase(change.rank);
    }
    std::erase_if(running_, [this](int rank) { return agents_[places_[rank]]->is_over(); });
    return changes;
  }

  /// It waits for every host, so that all who fail are named.
  [[nodiscard]] std::string collapse() const override {
    return fleet_.awaits_any() ? "" : describe_failures(fleet_.failures());
  }

  [[nodiscard]] Seconds grace() const override { return Seconds(1); }

  void terminate() override {
    has_started_ = true;
    for (const int rank : running_) agents_[places_[rank]]->signal(rank, SIGTERM);
  }

  [[nodiscard]] bool any_running() const override { return !running_.empty(); }

 private:
  void start() {
    has_started_ = true;
    for (int rank = 0; rank < std::ssize(places_); ++rank) {
      const auto [first, end] = std::equal_range(places_.begin(), places_.end(), places_[rank]);
      fleet_.start(*agents_[places_[rank]], rank, rank - static_cast<int>(first - places_.begin()),
                   static_cast<int>(end - first));
      running_.insert(rank);
    }
  }

  Fleet& fleet_;
  std::vector<int> places_;
  std::vector<AgentLink*> agents_;
  std::set<int> running_;
  bool has_started_ = false;
};

}  // namespace

std::unique_ptr<Crew> start_on_hosts(const Job& job, Fleet& fleet) {
  return std::make_unique<AgentCrew>(job, fleet);
}

}  // namespace lockstep::launch
