// One checkpoint file. docs/reference/formats.md has the format.
#pragma once

#include <filesystem>

#include "lib/json_object.hpp"
#include "models/training/state.hpp"

namespace lockstep {

struct Checkpoint {
  static constexpr int version = 1;

  /// The generation that wrote it.
  std::int64_t generation = 0;
  /// From stored_settings().
  JsonObject settings;
  /// Of the training samples, and the run's length on them.
  std::string data_digest;
  std::int64_t total_steps = 0;

  // As in TrainingState.
  std::int64_t steps = 0;
  std::int64_t updates = 0;
  std::int64_t earlier_batches = 0;
  LastStep last_step;
  std::vector<float> parameters;
  std::vector<float> buffers;
  std::vector<float> moments;
};

std::string encode_checkpoint(const Checkpoint& checkpoint);
/// Refuses a file that is damaged, of another kind or of a newer version, naming it and the cause.
Checkpoint read_checkpoint(const std::filesystem::path& file);

}  // namespace lockstep
