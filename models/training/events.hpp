// What one rank says of its training, as plain structs that can travel to another process.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace lockstep {

struct StepMade {
  std::string method;
  std::int64_t generation = 0;
  std::int64_t step = 0;
  std::int64_t total_steps = 0;
  std::int64_t epoch = 0;
  std::size_t samples = 0;
  /// Those that made it, which after a reset are not the generation's.
  std::int64_t ranks = 0;
  double loss = 0;
  bool skipped = false;
  /// Since the generation began.
  double seconds = 0;
};

struct CheckpointWrite {
  std::int64_t generation = 0;
  std::int64_t step = 0;
  /// The file's name within the folder of checkpoints, unless there is an error.
  std::string file;
  std::optional<std::string> error;
  double seconds = 0;
};

using OnStep = std::function<void(const StepMade&)>;
using OnCheckpoint = std::function<void(const CheckpointWrite&)>;

/// What a rank ended with.
struct RankSummary {
  std::string method;
  std::int64_t generation = 0;
  int rank = 0;
  int ranks = 0;
  /// The dataset's name.
  std::string data;
  std::int64_t steps = 0;
  std::int64_t skipped_steps = 0;
  double loss = 0;
  std::string weights_digest;
  /// The mean over this rank's steps.
  double exposed_us = 0;
  std::int64_t peak_memory_bytes = 0;
  std::optional<double> accuracy;
};

}  // namespace lockstep
