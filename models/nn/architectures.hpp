#pragma once

#include <string_view>

#include "models/nn/graph/graph.hpp"

namespace lockstep {

/// Adds the model's layers to an empty graph and returns the logits. Refuses an unknown model.
Activation& build_model(std::string_view model, Graph& graph, int classes);

}  // namespace lockstep
