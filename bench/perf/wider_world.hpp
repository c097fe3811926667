// With -g or -t under a launcher, each of its processes starts several ranks. All of those form one world, in
// a store that the first process serves.
#pragma once

#include "bench/perf/settings.hpp"
#include "collectives/stores/closable.hpp"
#include "launch/job.hpp"

namespace lockstep::bench {

class WiderWorld {
 public:
  /// Collective over the launcher's processes. It tells `settings` where this process's ranks stand.
  explicit WiderWorld(PerfSettings& settings);

  /// What the ranks need in their environment, since it must stay off their command lines.
  void add_variables(Job& job) const;
  /// Once this process's ranks have ended.
  void leave(bool has_failed);

  /// For one of those ranks, which our launcher takes for the whole job: makes it a rank of the wider one.
  static void enter(const WiderPlace& place, int local_rank);

 private:
  std::string token_;
  Seconds timeout_;
  /// The first process has the one, and the others have the other.
  std::shared_ptr<ClosableStore> served_;
  std::shared_ptr<Store> connected_;
};

}  // namespace lockstep::bench
