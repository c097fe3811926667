#include "models/nn/architectures.hpp"

#include <array>

#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "models/nn/layers/layers.hpp"
#include "models/nn/network.hpp"

namespace lockstep {
namespace {

Activation& mlp(Graph& graph, int classes) {
  Activation& first = relu(graph, linear(graph, "fc1", graph.images(), 512));
  Activation& second = relu(graph, linear(graph, "fc2", first, 512));
  return linear(graph, "fc3", second, classes);
}

struct Architecture {
  std::string_view name;
  Activation& (*build)(Graph&, int classes);
};

constexpr std::array architectures{
    Architecture{"mlp", mlp},
};

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  names.reserve(architectures.size());
  for (const Architecture& architecture : architectures) names.emplace_back(architecture.name);
  return names;
}

Activation& build_model(std::string_view model, Graph& graph, int classes) {
  for (const Architecture& architecture : architectures) {
    if (architecture.name == model) return architecture.build(graph, classes);
  }
  refuse("unknown model '{}'; choose from {}", model, join(model_names(), ", "));
}

}  // namespace lockstep
