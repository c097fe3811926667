#include "models/nn/cross_entropy.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

Score cross_entropy(const Activation& logits, std::span<const int> labels, float scale) {
  const int classes = logits.shape.channels;
  const float* row = logits.values;
  float* gradient = logits.gradient;
  Score score;
  for (const int label : labels) {
    const float* best = std::max_element(row, row + classes);
    double total = 0;
    for (int i = 0; i < classes; ++i) {
      gradient[i] = std::exp(row[i] - *best);
      total += gradient[i];
    }
    for (int i = 0; i < classes; ++i) {
      gradient[i] = static_cast<float>(gradient[i] / total - (i == label ? 1 : 0)) * scale;
    }
    score.loss_sum += std::log(total) + *best - row[label];
    if (best == row + label && std::isfinite(total)) ++score.correct;
    row += classes;
    gradient += classes;
  }
  return score;
}

}  // namespace lockstep
