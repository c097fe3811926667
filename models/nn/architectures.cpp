#include "models/nn/architectures.hpp"

#include <array>
#include <cmath>

#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "models/nn/layers/layers.hpp"
#include "models/nn/network.hpp"
#include "models/nn/resnet.hpp"

namespace lockstep {
namespace {

Activation& mlp(Graph& graph, int classes) {
  // He's initialisation, which learns as fast at half the rate, and so with less noise.
  const float gain = std::sqrt(6.0F);
  Activation& first = relu(graph, linear(graph, "fc1", graph.images(), 512, gain));
  Activation& second = relu(graph, linear(graph, "fc2", first, 512, gain));
  return linear(graph, "fc3", second, classes);
}

Activation& lenet(Graph& graph, int classes) {
  // Pooling first gives the same result, and leaves the ReLU a quarter of the work.
  const auto stage = [&](const char* name, Activation& in, int channels) -> Activation& {
    Activation& features =
        convolution(graph, name, in, {.channels = channels, .window = {5, 1, 0}, .bias = true});
    return relu(graph, max_pool(graph, features, {2, 2, 0}));
  };
  return linear(graph, "fc", stage("conv2", stage("conv1", graph.images(), 20), 50), classes);
}

Activation& resnet20(Graph& graph, int classes) {
  return resnet(graph, {.width = 16, .stage_blocks = {3, 3, 3}}, classes);
}

Activation& resnet18(Graph& graph, int classes) {
  return resnet(graph, {.width = 64, .stage_blocks = {2, 2, 2, 2}, .imagenet = true}, classes);
}

Activation& resnet50(Graph& graph, int classes) {
  return resnet(graph, {.width = 64, .stage_blocks = {3, 4, 6, 3}, .imagenet = true, .bottleneck = true},
                classes);
}

struct Architecture {
  std::string_view name;
  Activation& (*build)(Graph&, int classes);
};

constexpr std::array architectures{
    Architecture{"mlp", mlp},           Architecture{"lenet", lenet},
    Architecture{"resnet20", resnet20}, Architecture{"resnet18", resnet18},
    Architecture{"resnet50", resnet50},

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
