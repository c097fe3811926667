// A few steps of real training, judged by the auditor against one process. Without the models, both
// functions do nothing.
#pragma once

#include <lockstep/communicator.hpp>

#include "suites/audit/audit.hpp"

namespace lockstep {

struct SyncVerdict {
  audit::Verdict verdict;
  /// The folder of the histories, unless they passed.
  std::string job;
};

/// Collective. Leaves histories below the folder.
void train_for_weight_sync(Communicator& comm, const std::string& folder);

/// Repeats that training in this process, and returns a verdict for each mode.
std::vector<SyncVerdict> judge_weight_sync(int ranks, const std::string& folder);

}  // namespace lockstep
