// A few steps of real training, judged by the auditor against one process. Without the models, both
// functions do nothing.
#pragma once

#include <lockstep/communicator.hpp>

#include "lib/results/record.hpp"

namespace lockstep {

/// Collective. Leaves histories below the folder.
void train_for_weight_sync(Communicator& comm, const std::string& folder);

/// Repeats that training in this process, and returns an `audit` record for each mode.
std::vector<Record> judge_weight_sync(int ranks, const std::string& folder);

}  // namespace lockstep
