#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "lib/deadline.hpp"
#include "models/training/checkpoints/snapshot.hpp"
#include "models/training/events.hpp"

namespace lockstep {

/// Decides when one rank takes a checkpoint, and writes it on another thread, so that a step pays only for a
/// copy of the state. `on_write` is told of each, from that thread. A write that fails is
/// reported there, and the run goes on.
class Checkpointer {
 public:
  /// The state must outlive it.
  Checkpointer(const TrainingConfig& config, const Dataset& data, const TrainingState& state,
               OnCheckpoint on_write);
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;
  ~Checkpointer() { await_write(); }

  /// Drops a copy that the reset may have rolled back.
  void begin_generation(std::int64_t generation);
  void after_step();
  /// Writes the state as it is, and waits for that.
  void save_now();

 private:
  [[nodiscard]] bool is_due() const;
  void write(const Checkpoint& checkpoint);
  void await_write();

  RecoveryConfig config_;
  const TrainingState& state_;
  OnCheckpoint on_write_;
  Checkpoint blank_;
  std::int64_t generation_ = 0;
  /// Waits for the writer, and until no reset can undo its steps.
  std::optional<Checkpoint> held_;
  Clock::time_point last_taken_ = Clock::now();
  std::atomic<double> last_write_seconds_ = 0;
  std::atomic<bool> is_writing_ = false;
  std::thread writer_;
};

}  // namespace lockstep
