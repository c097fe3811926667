#include "collectives/plans/builder.hpp"

namespace lockstep {

std::vector<Source> PlanBuilder::from_all(Place place) const {
  std::vector<Source> sources(size);
  for (int peer = 0; peer < size; ++peer) sources[peer] = from(peer, place);
  return sources;
}

std::vector<int> PlanBuilder::others() const {
  std::vector<int> peers(size - 1);
  for (int i = 1; i < size; ++i) peers[i - 1] = (rank + i) % size;
  return peers;
}

void PlanBuilder::send(Range range, Place place, std::vector<int> peers) {
  for (int& peer : peers) peer = wrap(peer, size);
  std::erase(peers, rank);
  if (peers.empty()) return;
  range.first = wrap(range.first, plan_.chunks);
  plan_.steps.push_back({Step::Kind::send, range, place, std::move(peers), {}});
}

void PlanBuilder::combine(Range range, Place into, std::vector<Source> sources) {
  range.first = wrap(range.first, plan_.chunks);
  plan_.steps.push_back({Step::Kind::combine, range, into, {}, std::move(sources)});
}

void PlanBuilder::receive(Range range, int peer, Place place) {
  const Source source = from(peer, place);
  if (source.peer != Source::local || place != Place::output) combine(range, Place::output, {source});
}

}  // namespace lockstep
