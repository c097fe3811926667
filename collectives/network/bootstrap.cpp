#include "collectives/network/bootstrap.hpp"

#include "collectives/network/tree_bootstrap.hpp"
#include "lib/range_tree.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

/// Rank 0's part.
std::string decide(const BootstrapSettings& settings, const JoinRequest& self) {
  const Deadline deadline(settings.timeout);
  std::vector<JoinRequest> requests{self};
  for (int rank = 1; rank < settings.size; ++rank) {
    const auto bytes = settings.store.wait(request_key(settings, rank), deadline.left());
    if (!bytes) throw_refusal(settings, refusal_of_missing_rank(settings, rank));
    requests.push_back(JoinRequest::decode(*bytes));
    if (std::string decision = refusal_of_mismatch(self, requests.back(), rank); !decision.empty())
      return decision;
  }
  return acceptance(random_token(), requests);
}

std::string await_decision(const BootstrapSettings& settings, const JoinRequest& self) {
  settings.store.set(request_key(settings, settings.rank), self.encode());
  if (auto decision = settings.store.wait(decision_key(settings), settings.timeout)) return *decision;
  for (int rank = 1; rank < settings.size; ++rank) {
    if (!settings.store.wait(request_key(settings, rank), Seconds(0)))
      return refusal_of_missing_rank(settings, rank);
  }
  return refusal_of_missing_rank(settings, 0);
}

}  // namespace

PeerTable bootstrap(const BootstrapSettings& settings, PeerInfo self) {
  const JoinRequest request = JoinRequest::of(settings, self);
  if (needs_tree(settings.size)) return bootstrap_in_tree(settings, request);
  if (settings.rank != 0) return peers_in(settings, await_decision(settings, request));
  const std::string decision = decide(settings, request);
  settings.store.set(decision_key(settings), decision);
  return peers_in(settings, decision);
}

}  // namespace lockstep
