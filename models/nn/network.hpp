// An image classifier: its state as flat arrays, and passes over one micro-batch at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "models/data/batch.hpp"
#include "models/nn/graph/tensor_table.hpp"

namespace lockstep {

/// running = (1 - momentum) * running + momentum * batch, as in PyTorch.
inline constexpr float batch_norm_momentum = 0.1F;

std::vector<std::string> model_names();

struct NetworkOptions {
  std::string model = "mlp";
  ImageShape input;
  int classes = 10;
  std::size_t max_samples = 64;  ///< The largest batch of any pass.
  std::uint64_t seed = 0;        ///< Of the initial weights.
};

/// What a network will take at the least, found without allocating it.
struct Footprint {
  std::uint64_t parameter_bytes = 0;  ///< And as much again for the gradient.
  std::uint64_t sample_bytes = 0;     ///< For each of `max_samples`.
};
Footprint footprint_of(const NetworkOptions& options);

struct TrainingPass {
  /// The gradient is that of `scale` times the sum of the samples' losses.
  float scale = 1;
  /// Where to write the gradient instead of Network::gradient(). As long as the parameters.
  std::span<float> gradient;
  /// Told the index in parameter_tensors() of each tensor once its gradient is written and the pass has
  /// finished with both. Indices come from the last to the first, for an empty batch too.
  std::function<void(std::size_t tensor)> on_gradient;
  /// Synchronises BatchNorm: replaces the values by their sums over all ranks. Every rank then makes the
  /// same passes with the same `scale`, on an empty batch if it has no samples.
  std::function<void(std::span<double> values)> sum_over_ranks;
};

struct Score {
  double loss_sum = 0;  ///< Cross-entropy, not scaled.
  std::size_t correct = 0;
};

/// A pass runs on the calling thread alone. On one CPU type and build its results are a function, bit for
/// bit, of the parameters and its arguments (and of the buffers, in inference). An exception from a
/// callback passes through, and the network stays usable.
class Network {
 public:
  /// Refuses an unknown model, images too small for it, and sizes that cannot fit in memory.
  explicit Network(const NetworkOptions& options);
  Network(Network&&) noexcept;
  Network& operator=(Network&&) noexcept;
  ~Network();

  [[nodiscard]] const NetworkOptions& options() const;

  /// The layout is the same on every machine. The caller may write these arrays between passes.
  [[nodiscard]] std::span<float> parameters();
  [[nodiscard]] std::span<const float> parameters() const;
  [[nodiscard]] const TensorTable& parameter_tensors() const;
  /// Laid out like the parameters. A training pass overwrites it.
  [[nodiscard]] std::span<float> gradient();

  /// BatchNorm's running means and variances. No pass moves them.
  [[nodiscard]] std::span<float> buffers();
  [[nodiscard]] std::span<const float> buffers() const;
  [[nodiscard]] const TensorTable& buffer_tensors() const;
  /// Laid out like the buffers: the means and unbiased variances that the last training pass saw (of the
  /// joined batch, if synchronised). Zeros where it saw no samples.
  [[nodiscard]] std::span<const float> batch_statistics() const;

  /// Forward and backward. An empty batch gives a gradient of zeros.
  Score train(const Batch& batch, const TrainingPass& pass = {});
  /// Inference: BatchNorm uses its running statistics.
  Score evaluate(const Batch& batch);
  /// [sample][class] of the last pass, until the next.
  [[nodiscard]] std::span<const float> logits() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
