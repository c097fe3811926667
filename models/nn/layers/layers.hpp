// Each function adds one layer to a graph and returns its output. `name` is the module's name in PyTorch.
#pragma once

#include <string>

#include "models/nn/graph.hpp"

namespace lockstep {

/// Flattens its input in PyTorch's order: [channel][row][column].
Activation& linear(Graph& graph, const std::string& name, Activation& in, int features);

/// In place, so `in` must come from a layer whose backward pass does not read its output.
Activation& relu(Graph& graph, Activation& in);

}  // namespace lockstep
