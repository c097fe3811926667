// How the ranks of someone else's launcher come to share a store.
#pragma once

#include "collectives/communicator/foreign_launch.hpp"
#include "collectives/engines/engine.hpp"

namespace lockstep::detail {

struct Rendezvous {
  std::shared_ptr<Store> store;
  /// Where this rank's peers can reach it, as a number. Empty for loopback.
  std::string address;
};

/// Collective the first time in a process; later calls give the same. The store is served by rank 0, unless
/// LOCKSTEP_STORE names etcd. When rank 0 exits with status 0, it first waits up to the timeout for the other
/// ranks to exit, since they may still need the store.
Rendezvous meet_under(const ForeignLaunch& launch, const Options& options);

/// Whether meet_under() can do without the launcher's PMI or PMIx, which serve each rank only once.
bool can_meet_under(const ForeignLaunch& launch);

}  // namespace lockstep::detail
