// Hierarchical. Data is reduced inside each host before it leaves, and enters a host once before it spreads.
// So that a host's ranks share the traffic between hosts, each carries one lane of the tile; there are as
// many lanes as the smallest host has ranks. In reduce_scatter and all_gather, each relays some remote ranks'
// blocks.
//
// Rounds, on H hosts: 4 for all_reduce; H+1 on even hosts for reduce_scatter and all_gather; log2 H + 2 for
// reduce and broadcast, which take a binomial tree between hosts.
// Bytes that leave a host: n(H-1)/H for each half of all_reduce, however many ranks it has.
#include <algorithm>

#include "collectives/plans/algorithms/list.hpp"
#include "collectives/plans/builder.hpp"
#include "collectives/plans/forest.hpp"

namespace lockstep {
namespace {

/// Which ranks share a host. With no hosts in the shape, all do.
class Hosts {
 public:
  explicit Hosts(const Shape& shape) : host_of_(shape.hosts.begin(), shape.hosts.end()) {
    host_of_.resize(shape.size, 0);
    ranks_.resize(std::ranges::max(host_of_) + 1);
    for (int rank = 0; rank < shape.size; ++rank) ranks_[host_of_[rank]].push_back(rank);
  }

  [[nodiscard]] int count() const { return static_cast<int>(ranks_.size()); }
  [[nodiscard]] int host_of(int rank) const { return host_of_[rank]; }
  /// Ascending.
  [[nodiscard]] const std::vector<int>& ranks(int host) const { return ranks_[host]; }
  /// Among the ranks of its host.
  [[nodiscard]] int position_of(int rank) const { return ranks_below(host_of(rank), rank); }
  [[nodiscard]] int fewest_ranks() const {
    return static_cast<int>(std::ranges::min_element(ranks_, {}, &std::vector<int>::size)->size());
  }

  /// Who acts for `rank` on `host`: itself at home. Remote ranks are dealt evenly to the host's ranks.
  [[nodiscard]] int relay(int host, int rank) const {
    if (host_of(rank) == host) return rank;
    return ranks_[host][(rank - ranks_below(host, rank)) % ranks_[host].size()];
  }

  /// All ranks, in groups within which no two have the same relay on `host`.
  [[nodiscard]] std::vector<std::vector<int>> turns(int host) const {
    std::vector<std::vector<int>> turns{ranks_[host]};
    for (int rank = 0; rank < static_cast<int>(host_of_.size()); ++rank) {
      if (host_of(rank) == host) continue;
      if (turns.back().size() == ranks_[host].size()) turns.emplace_back();
      turns.back().push_back(rank);
    }
    return turns;
  }

 private:
  [[nodiscard]] int ranks_below(int host, int rank) const {
    return static_cast<int>(std::ranges::lower_bound(ranks_[host], rank) - ranks_[host].begin());
  }

  std::vector<int> host_of_;
  std::vector<std::vector<int>> ranks_;
};

/// A host with one rank has nothing to reduce before it sends.
Place host_partial(const Hosts& hosts, int host) {
  return hosts.ranks(host).size() == 1 ? Place::input : Place::scratch;
}

void reduce_in_host(PlanBuilder& plan, const std::vector<int>& mates, Range range) {
  std::vector<Source> inputs;
  inputs.reserve(mates.size());
  for (const int mate : mates) inputs.push_back(plan.from(mate, Place::input));
  if (inputs.size() > 1) plan.combine(range, Place::scratch, std::move(inputs));
}

/// Two shots among the ranks that carry a lane. Its chunk h is finished on host h.
void all_reduce_lane(PlanBuilder& plan, const Hosts& hosts, int lane) {
  const int home = hosts.host_of(plan.rank);
  const int first = lane * hosts.count();
  const auto carrier = [&](int host) { return hosts.ranks(host)[lane]; };
  std::vector<int> carriers;
  std::vector<Source> partials;
  // Each host starts with its neighbour. If all started with the same one, they would queue at its link.
  for (int turn = 0; turn < hosts.count(); ++turn) {
    const int host = wrap(home + turn, hosts.count());
    carriers.push_back(carrier(host));
    partials.push_back(plan.from(carrier(turn), host_partial(hosts, turn)));
    plan.send(chunk(first + host), host_partial(hosts, home), {carrier(host)});
  }
  plan.combine(chunk(first + home), Place::output, std::move(partials));
  plan.send(chunk(first + home), Place::output, std::move(carriers));
  for (int turn = 0; turn < hosts.count(); ++turn) {
    const int host = wrap(home - turn, hosts.count());
    plan.receive(chunk(first + host), carrier(host), Place::output);
  }
}

Plan all_reduce(const Shape& shape, const Hosts& hosts) {
  const int lanes = hosts.fewest_ranks();
  const auto chunks_of = [&](int lane) { return Range{lane * hosts.count(), hosts.count()}; };
  const std::vector<int>& mates = hosts.ranks(hosts.host_of(shape.rank));
  const int mine = hosts.position_of(shape.rank);
  PlanBuilder plan(shape, lanes * hosts.count(), hosts.count());
  for (int lane = 0; lane < lanes; ++lane) plan.send(chunks_of(lane), Place::input, {mates[lane]});
  if (mine < lanes) {
    reduce_in_host(plan, mates, chunks_of(mine));
    all_reduce_lane(plan, hosts, mine);
    plan.send(chunks_of(mine), Place::output, mates);
  }
  for (int lane = 0; lane < lanes; ++lane) plan.receive(chunks_of(lane), mates[lane], Place::output);
  return plan.finish();
}

// A host's ranks take the blocks in turns, one each, so that a channel never has to hold two messages.

Plan reduce_scatter(const Shape& shape, const Hosts& hosts) {
  PlanBuilder plan(shape, shape.size, 1);
  const int home = hosts.host_of(shape.rank);
  for (const std::vector<int>& turn : hosts.turns(home)) {
    for (const int block : turn) plan.send(chunk(block), Place::input, {hosts.relay(home, block)});
    for (const int block : turn) {
      if (hosts.relay(home, block) != shape.rank) continue;
      reduce_in_host(plan, hosts.ranks(home), chunk(block));
      plan.send(chunk(block), host_partial(hosts, home), {block});
    }
  }
  std::vector<Source> partials(hosts.count());
  for (int host = 0; host < hosts.count(); ++host) {
    partials[host] = plan.from(hosts.relay(host, shape.rank), host_partial(hosts, host));
  }
  plan.combine(chunk(shape.rank), Place::output, std::move(partials));
  return plan.finish();
}

Plan all_gather(const Shape& shape, const Hosts& hosts) {
  PlanBuilder plan(shape, shape.size, 1);
  const int home = hosts.host_of(shape.rank);
  std::vector<int> relays(hosts.count());
  for (int host = 0; host < hosts.count(); ++host) relays[host] = hosts.relay(host, shape.rank);
  plan.send(chunk(shape.rank), Place::input, std::move(relays));
  for (const std::vector<int>& turn : hosts.turns(home)) {
    for (const int block : turn) {
      if (hosts.relay(home, block) != shape.rank) continue;
      plan.receive(chunk(block), block, Place::input);
      plan.send(chunk(block), Place::output, hosts.ranks(home));
    }
    for (const int block : turn) plan.receive(chunk(block), hosts.relay(home, block), Place::output);
  }
  return plan.finish();
}

/// The root carries lane 0 of its host, and stands above that host's other carriers.
Tree lane_tree(const Shape& shape, const Hosts& hosts, int lane) {
  const int home = hosts.host_of(shape.root);
  const auto carrier = [&](int distance) {
    const std::vector<int>& ranks = hosts.ranks((home + distance) % hosts.count());
    return ranks[(lane + (distance == 0 ? hosts.position_of(shape.root) : 0)) % ranks.size()];
  };
  Tree tree(shape.size);
  for (int distance = 0; distance < hosts.count(); ++distance) {
    for (const int rank : hosts.ranks((home + distance) % hosts.count())) tree[rank] = carrier(distance);
    tree[carrier(distance)] = distance == 0 ? shape.root : carrier(distance & (distance - 1));
  }
  tree[shape.root] = shape.root;
  return tree;
}

}  // namespace

std::optional<Plan> hierarchical_plan(const Shape& shape) {
  const Hosts hosts(shape);
  if (hosts.count() == 1 || hosts.count() == shape.size) return direct_plan(shape);
  if (shape.collective == Collective::all_reduce) return all_reduce(shape, hosts);
  if (shape.collective == Collective::reduce_scatter) return reduce_scatter(shape, hosts);
  if (shape.collective == Collective::all_gather) return all_gather(shape, hosts);
  std::vector<Tree> trees(hosts.fewest_ranks());
  for (int lane = 0; lane < hosts.fewest_ranks(); ++lane) trees[lane] = lane_tree(shape, hosts, lane);
  return forest_plan(shape, trees);
}

}  // namespace lockstep
