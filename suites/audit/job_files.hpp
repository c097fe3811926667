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
  /// The files of the last generation whose steps were all lost, since a restart began again at step 1. Only
  /// the first generation has them.
  std::map<int, std::string> abandoned;
};

/// In order, without those that were rolled back whole. Empty if no file has a header.
std::vector<Generation> surviving_generations(const std::string& folder);

/// Whether one is the other, or a copy of it. Without ids, a run that did just the same looks like a copy.
bool is_same_recording(const Generation& a, const Generation& b);

}  // namespace lockstep::audit
