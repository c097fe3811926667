// A run's checkpoints. Each file is named after its generation and step, so no writer can replace another's.
#pragma once

#include <optional>

#include "models/training/checkpoints/format.hpp"

namespace lockstep {

/// Within a run's folder.
inline constexpr std::string_view checkpoint_folder = "checkpoints";

/// Writes it atomically, then removes those before it but the latest. Returns its path. Throws `aborted` if
/// it cannot be written, and has then removed none.
std::string store_checkpoint(const std::string& folder, const Checkpoint& checkpoint);

struct FoundCheckpoint {
  std::string path;
  Checkpoint checkpoint;
};

/// The latest one that can be read, if there is any. `on_bad` is told what is wrong with each later one.
std::optional<FoundCheckpoint> latest_checkpoint(const std::string& folder,
                                                 const std::function<void(const std::string&)>& on_bad);

}  // namespace lockstep
