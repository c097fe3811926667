#include "launch/agent/death_recorder.hpp"

#include <algorithm>

#include "collectives/stores/etcd.hpp"

namespace lockstep::launch {

DeathRecorder::DeathRecorder(const std::string& store, const std::string& token, Seconds timeout)
    : store_(Store::connect(store, token, timeout)),
      journal_(store_, [this](const elastic::Event& event, const elastic::GroupState& /*group*/) {
        if (event.kind == elastic::Event::Kind::die) ended_.insert(event.worker);
      }) {}

void DeathRecorder::note_end(elastic::WorkerId worker) {
  if (is_over_) return;
  while (journal_.follow(Seconds(0))) {
  }
  if (!ended_.contains(worker)) journal_.append({elastic::Event::Kind::die, worker});
  const elastic::GroupState group = journal_.view().group_state;
  const auto has_gone = [&](elastic::WorkerId member) {
    return ended_.contains(member) || !group.is_member(member);
  };
  // The launcher never left the store, so the keys would wait for their lease to run out.
  if (group.has_ended() && std::ranges::all_of(group.generation().members, has_gone)) {
    end_job(*store_);
    is_over_ = true;
  }
}

}  // namespace lockstep::launch
