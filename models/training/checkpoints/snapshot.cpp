#include "models/training/checkpoints/snapshot.hpp"

#include <algorithm>

#include "lib/aligned_memory.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"
#include "models/training/schedule.hpp"

namespace lockstep {

Checkpoint blank_checkpoint(const TrainingConfig& config, const Dataset& data) {
  const Samples& samples = data.train;
  const std::uint64_t of_labels = digest(samples.labels.data(), samples.labels.size());
  return {
      .settings = stored_settings(config),
      .data_digest = digest_text(digest(samples.pixels.data(), samples.pixels.size(), of_labels)),
      .total_steps = config.total_steps(static_cast<std::int64_t>(ceil_div(samples.size(), config.batch)))};
}

Checkpoint snapshot(Checkpoint blank, const TrainingState& state, std::int64_t generation) {
  const auto copy_of = [](std::span<const float> values) {
    return std::vector(values.begin(), values.end());
  };
  blank.generation = generation;
  blank.steps = state.steps;
  blank.updates = state.updates;
  blank.earlier_batches = state.earlier_batches;
  blank.last_step = state.last_step;
  blank.parameters = copy_of(state.network.parameters());
  blank.buffers = copy_of(state.network.buffers());
  blank.moments = copy_of(state.optimizer.moments());
  return blank;
}

void restore(TrainingState& state, const Checkpoint& checkpoint) {
  const auto take = [&](const std::vector<float>& stored, std::span<float> live, std::string_view name) {
    if (stored.size() != live.size()) {
      refuse("the checkpoint holds {} {}, and this run of {} has {}", stored.size(), name,
             state.network.options().model, live.size());
    }
    std::ranges::copy(stored, live.begin());
  };
  take(checkpoint.parameters, state.network.parameters(), "parameters");
  take(checkpoint.buffers, state.network.buffers(), "running statistics");
  take(checkpoint.moments, state.optimizer.moments(), "moments");
  state.steps = checkpoint.steps;
  state.updates = checkpoint.updates;
  state.earlier_batches = checkpoint.earlier_batches;
  state.last_step = checkpoint.last_step;
}

void check_continuation(const Checkpoint& checkpoint, const TrainingConfig& config, const Dataset& data) {
  const Checkpoint next = blank_checkpoint(config, data);
  if (next.data_digest != checkpoint.data_digest) {
    refuse("--data '{}' holds other samples than the checkpoint's run had in '{}'", config.data,
           checkpoint.settings.text("data"));
  }
  if (next.total_steps < checkpoint.steps) {
    refuse("--steps and --epochs end the run at step {}, and the checkpoint is at step {}", next.total_steps,
           checkpoint.steps);
  }
  if (next.total_steps != checkpoint.total_steps && depends_on_length(config.schedule)) {
    refuse("--steps and --epochs give {} steps, and the checkpoint's {} schedule was laid out over {}",
           next.total_steps, config.schedule.name, checkpoint.total_steps);
  }
}

}  // namespace lockstep
