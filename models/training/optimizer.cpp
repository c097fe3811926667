#include "models/training/optimizer.hpp"

#include <algorithm>
#include <cmath>

#include "lib/aligned_memory.hpp"
#include "lib/kernels/training.hpp"

namespace lockstep {
namespace {

SgdStep sgd_step(const OptimizerConfig& config, const Optimizer::Update& update) {
  return {.scale = static_cast<float>(update.scale),
          .rate = static_cast<float>(update.rate),
          .momentum = static_cast<float>(config.momentum),
          .weight_decay = static_cast<float>(config.weight_decay),
          .nesterov = config.nesterov};
}

AdamWStep adamw_step(const OptimizerConfig& config, const Optimizer::Update& update) {
  constexpr double beta2 = 0.999;
  const double beta1 = config.momentum;
  const auto number = static_cast<double>(update.number);
  return {.scale = static_cast<float>(update.scale),
          .shrink = static_cast<float>(1 - update.rate * config.weight_decay),
          .step_size = static_cast<float>(update.rate / (1 - std::pow(beta1, number))),
          .correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, number))),
          .beta1 = static_cast<float>(beta1),
          .beta2 = static_cast<float>(beta2),
          .gain1 = static_cast<float>(1 - beta1),
          .gain2 = static_cast<float>(1 - beta2),
          .epsilon = 1e-8F};
}

}  // namespace

std::vector<std::string> optimizer_names() { return {"sgd", "adamw"}; }

Optimizer::Optimizer(const OptimizerConfig& config, std::size_t count)
    : config_(config), is_adamw_(config.name == "adamw"), moments_(is_adamw_ ? 2 * count : count) {}

Norm Optimizer::apply(std::span<float> weights, std::span<const float> gradient, const Update& update) {
  const TrainingKernels& simd = training_kernels();
  const SgdStep sgd = sgd_step(config_, update);
  const AdamWStep adamw = adamw_step(config_, update);
  alignas(cache_line) std::array<float, Norm::block> moves;
  Norm distance;
  for (std::size_t i = 0; i < weights.size(); i += moves.size()) {
    const std::size_t count = std::min(moves.size(), weights.size() - i);
    if (is_adamw_) {
      simd.adamw(&weights[i], &moments_[i], &moments_[weights.size() + i], &gradient[i], moves.data(), count,
                 adamw);
    } else {
      simd.sgd(&weights[i], &moments_[i], &gradient[i], moves.data(), count, sgd);
    }
    distance.add({moves.data(), count});
  }
  return distance;
}

}  // namespace lockstep
