#pragma once

#include <set>

#include "collectives/elastic/journal.hpp"

namespace lockstep::launch {

/// What an agent does in place of a launcher that it has lost, in a job whose store lives on. It writes its
/// own workers' deaths to the journal, and the last to do so after the job's end removes the keys.
class DeathRecorder {
 public:
  /// Both throw if the store cannot be reached.
  DeathRecorder(const std::string& store, const std::string& token, Seconds timeout);
  void note_end(elastic::WorkerId worker);

 private:
  std::shared_ptr<Store> store_;
  /// A GroupState ignores whatever follows its end.
  std::set<elastic::WorkerId> ended_;
  elastic::Journal journal_;
  bool is_over_ = false;
};

}  // namespace lockstep::launch
