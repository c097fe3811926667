#include "models/training/checkpoints/checkpointer.hpp"

#include <lockstep/error.hpp>

#include "lib/os/quiet_thread.hpp"
#include "models/training/checkpoints/folder.hpp"

namespace lockstep {
namespace {

/// Checkpoints that go by the time lie this far apart, and so far that writing takes a hundredth of it.
constexpr double least_gap_seconds = 10;
constexpr double gap_in_writes = 100;

}  // namespace

Checkpointer::Checkpointer(const TrainingConfig& config, const Dataset& data, const TrainingState& state,
                           OnCheckpoint on_write)
    : config_(config.recovery),
      state_(state),
      on_write_(std::move(on_write)),
      blank_(blank_checkpoint(config, data)) {}

void Checkpointer::begin_generation(std::int64_t generation) {
  held_.reset();
  generation_ = generation;
}

bool Checkpointer::is_due() const {
  if (config_.checkpoint_every > 0) return state_.steps % config_.checkpoint_every == 0;
  return !is_writing_ &&
         seconds_since(last_taken_) >= std::max(least_gap_seconds, gap_in_writes * last_write_seconds_);
}

void Checkpointer::after_step() {
  // This rank has made a step only if all have made the one before, and so the commit before that.
  const std::int64_t settled = state_.steps - (config_.in_place ? config_.commit_interval : 0);
  const auto release = [&] {
    if (!held_ || held_->steps > settled || is_writing_) return;
    await_write();
    is_writing_ = true;
    writer_ = start_quiet_thread([this, checkpoint = std::move(*held_)]() mutable {
      write(std::exchange(checkpoint, {}));
      is_writing_ = false;
    });
    held_.reset();
  };
  release();
  if (held_ || !is_due()) return;
  held_ = snapshot(blank_, state_, generation_);
  last_taken_ = Clock::now();
  release();
}

void Checkpointer::save_now() {
  held_.reset();
  await_write();
  write(snapshot(blank_, state_, generation_));
}

void Checkpointer::write(const Checkpoint& checkpoint) {
  const Clock::time_point start = Clock::now();
  CheckpointWrite done{.generation = checkpoint.generation, .step = checkpoint.steps};
  try {
    done.file = std::filesystem::path(store_checkpoint(config_.checkpoints, checkpoint)).filename();
  } catch (const std::exception& error) {
    done.error = error.what();
  }
  last_write_seconds_ = done.seconds = seconds_since(start);
  try {
    on_write_(done);
  } catch (const Error&) {
    // The launcher has gone, which the next step will find too.
  }
}

void Checkpointer::await_write() {
  if (writer_.joinable()) writer_.join();
}

}  // namespace lockstep
