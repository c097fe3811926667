#pragma once

#include <span>

#include "models/nn/graph/graph.hpp"
#include "models/nn/network.hpp"

namespace lockstep {

/// Scores the logits, and writes their gradient for `scale` times the sum of the losses.
Score cross_entropy(const Activation& logits, std::span<const int> labels, float scale);

}  // namespace lockstep
