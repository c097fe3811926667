#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <lockstep/buffer.hpp>
#include <lockstep/error.hpp>

namespace lockstep {

/// The same on every rank, but for `rank`.
struct RecorderOptions {
  int rank = 0;
  int ranks = 1;
  /// The step that comes next: one more than the steps in the checkpoint or the elastic state.
  std::int64_t first_step = 1;
  /// Must rise with every reset or restart. By default, the next that the folder has free.
  std::optional<std::int64_t> generation;
  /// Digests are taken in the first three steps, and then at every n-th.
  std::int64_t every = 1;
  /// The backward passes of a full window.
  std::optional<std::int64_t> passes;
  /// How many different samples a whole epoch uses over all ranks, and how many repeats may pad its last
  /// step.
  std::optional<std::int64_t> epoch_samples;
  std::int64_t epoch_padding = 0;
};

/// Writes one rank's history of a training job, for `lockstep audit`. See docs/reference/recorders.md.
///
/// It never communicates. It borrows the tensors, which must outlive it and stay where they are. One thread
/// at a time may use it. Only the constructor throws, `invalid_argument` for wrong options or device memory.
/// Any other trouble, such as a full disk, ends the recording and shows in error().
class LOCKSTEP_API Recorder {
 public:
  struct Tensor {
    std::string name;
    ConstBuffer data;
  };
  /// Only what all ranks should hold alike after a step.
  struct Tensors {
    std::vector<Tensor> weights;
    std::vector<Tensor> optimizer;
    std::vector<Tensor> buffers;
  };
  /// The audit says which checks it could not make for lack of a figure.
  struct Step {
    /// The update was left out, as for a gradient that is not finite.
    bool skipped = false;
    bool ends_epoch = false;
    /// Of the whole batch, or of this rank's share if all shares are equal.
    std::optional<double> loss;
    /// Of the reduced gradient.
    std::optional<double> gradient_norm;
    std::optional<double> rate;
    /// How often a schedule that moves with each update had advanced when it gave `rate`.
    std::optional<std::int64_t> schedule;
  };

  /// Make it once the replicas are synchronised, and a new one after each reset.
  Recorder(const std::string& folder, Tensors tensors, const RecorderOptions& options = {});
  Recorder(Recorder&& other) noexcept;
  Recorder& operator=(Recorder&& other) noexcept;
  ~Recorder();

  /// Optional, before each pass: the indices in the data set of this rank's samples, each below 2^32.
  void samples(std::span<const std::size_t> indices, std::int64_t epoch);
  /// After each update, applied or skipped.
  void step(const Step& step);
  void step();
  /// Says that this rank has run all its steps. Not for one that fails, leaves or is reset.
  void finish();

  /// Why recording has stopped; empty while all is well.
  [[nodiscard]] const std::string& error() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
