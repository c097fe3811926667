#pragma once

#include <span>

#include "collectives/training/norm.hpp"
#include "models/training/config.hpp"

namespace lockstep {

std::vector<std::string> optimizer_names();

/// SGD or AdamW, by PyTorch's formulas, for a run of weights. Optimizers that split a run among them, at
/// multiples of Norm::block, give the same bits as one that has it all.
class Optimizer {
 public:
  struct Update {
    /// From 1.
    std::int64_t number = 1;
    double rate = 0;
    /// Multiplies the gradient.
    double scale = 1;
  };

  Optimizer(const OptimizerConfig& config, std::size_t count);

  /// Returns how far the weights moved.
  Norm apply(std::span<float> weights, std::span<const float> gradient, const Update& update);

  /// The velocities, or AdamW's means followed by its variances.
  [[nodiscard]] std::span<const float> moments() const { return moments_; }
  [[nodiscard]] std::span<float> moments() { return moments_; }

 private:
  OptimizerConfig config_;
  bool is_adamw_;
  std::vector<float> moments_;
};

}  // namespace lockstep
