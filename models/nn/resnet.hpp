#pragma once

#include <vector>

#include "models/nn/graph/graph.hpp"

namespace lockstep {

struct ResNetDesign {
  int width = 0;  ///< Of the first stage. Each later one doubles it and halves the image's sides.
  std::vector<int> stage_blocks;
  bool imagenet = false;  ///< torchvision's 7x7 stem, pooling and initial weights, instead of a 3x3 stem.
  bool bottleneck = false;
};

/// Adds the layers, under torchvision's names, and returns the logits.
Activation& resnet(Graph& graph, const ResNetDesign& design, int classes);

}  // namespace lockstep
