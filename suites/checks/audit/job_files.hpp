// Finding a job's history files, and which of their steps survived.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/history/history.hpp"

namespace lockstep::audit {

struct Generation {
  /// The lowest rank's header, without its state.
  history::Header job;
  /// By rank; some may be missing.
  std::map<int, std::string> files;
  /// From this step on, a later generation did the work again. Nothing for the last generation.
  std::optional<std::int64_t> rolled_back_from;
  /// How many generations just before it were rolled back whole.
  std::int64_t replaced = 0;
};

/// In order, without those that were rolled back whole. Empty if no file has a header.
std::vector<Generation> surviving_generations(const std::string& folder);

}  // namespace lockstep::audit
