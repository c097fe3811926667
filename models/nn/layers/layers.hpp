// Each function adds one layer to a graph and returns its output. `name` is the module's name in PyTorch.
#pragma once

#include <string>
#include <utility>

#include "models/nn/graph/graph.hpp"
#include "models/nn/graph/window.hpp"

namespace lockstep {

/// Flattens its input in PyTorch's order: [channel][row][column]. `gain` widens the first weights.
Activation& linear(Graph& graph, const std::string& name, Activation& in, int features, float gain = 1);

/// In place, so `in` must come from a layer whose backward pass does not read its output.
Activation& relu(Graph& graph, Activation& in);

struct ConvolutionOptions {
  int channels = 0;
  Window window;
  bool bias = false;
  /// Start from torchvision's weights (Kaiming's normal, by fan-out) instead of torch.nn.Conv2d's.
  bool kaiming = false;
};
Activation& convolution(Graph& graph, const std::string& name, Activation& in,
                        const ConvolutionOptions& options);

/// What follows a BatchNorm in the same sweep over memory: an addition, then a ReLU.
struct AfterNorm {
  Activation* add = nullptr;
  bool relu = false;
};
/// The number of channels must be a multiple of 16.
Activation& batch_norm(Graph& graph, const std::string& name, Activation& in, AfterNorm after);

/// A `relu` may follow.
Activation& max_pool(Graph& graph, Activation& in, Window window);
Activation& global_average_pool(Graph& graph, Activation& in);

/// The same values twice, for two readers.
std::pair<Activation&, Activation&> fork_activation(Graph& graph, Activation& in);

}  // namespace lockstep
