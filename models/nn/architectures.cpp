#include "models/nn/architectures.hpp"

#include <array>
#include <cmath>

#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "models/nn/layers/layers.hpp"
#include "models/nn/network.hpp"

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

struct ResNetDesign {
  int width = 0;  ///< Of the first stage. Each later one doubles it and halves the image's sides.
  std::vector<int> stage_blocks;
  bool imagenet = false;  ///< torchvision's 7x7 stem, pooling and initial weights, instead of a 3x3 stem.
  bool bottleneck = false;
};

constexpr int bottleneck_expansion = 4;

/// A convolution, padded to keep the image's size at stride 1, and its BatchNorm.
struct Unit {
  int channels = 0;
  int side = 1;
  int stride = 1;
};

/// Adds the stem and the blocks of one design to a graph.
class ResNetBuilder {
 public:
  ResNetBuilder(Graph& graph, const ResNetDesign& design) : graph_(graph), design_(design) {}

  Activation& stem() {
    const Unit unit = design_.imagenet ? Unit{design_.width, 7, 2} : Unit{design_.width, 3, 1};
    Activation& out = add_unit("conv1", "bn1", graph_.images(), unit, {.relu = true});
    return design_.imagenet ? max_pool(graph_, out, {3, 2, 1}) : out;
  }

  // The block's addition and ReLU go with its last BatchNorm in PyTorch's order: the shortcut's, if it has
  // one.
  Activation& block(const std::string& name, Activation& in, int width, int stride) {
    const std::vector<Unit> units = block_units(width, stride);
    const int channels = units.back().channels;
    const bool projects = stride != 1 || channels != in.shape.channels;
    const auto [branch, shortcut] = fork_activation(graph_, in);
    const AfterNorm closing = projects ? AfterNorm{} : AfterNorm{.add = &shortcut, .relu = true};
    Activation* out = &branch;
    for (std::size_t number = 1; number <= units.size(); ++number) {
      out = &add_unit(fmt::format("{}.conv{}", name, number), fmt::format("{}.bn{}", name, number), *out,
                      units[number - 1], number == units.size() ? closing : AfterNorm{.relu = true});
    }
    if (!projects) return *out;
    return add_unit(name + ".downsample.0", name + ".downsample.1", shortcut, {channels, 1, stride},
                    {.add = out, .relu = true});
  }

 private:
  [[nodiscard]] std::vector<Unit> block_units(int width, int stride) const {
    if (design_.bottleneck) return {{width, 1, 1}, {width, 3, stride}, {width * bottleneck_expansion, 1, 1}};
    return {{width, 3, stride}, {width, 3, 1}};
  }

  Activation& add_unit(const std::string& convolution_name, const std::string& norm_name, Activation& in,
                       Unit unit, AfterNorm after) {
    const ConvolutionOptions options{.channels = unit.channels,
                                     .window = {unit.side, unit.stride, unit.side / 2},
                                     .kaiming = design_.imagenet};
    return batch_norm(graph_, norm_name, convolution(graph_, convolution_name, in, options), after);
  }

  Graph& graph_;
  const ResNetDesign& design_;
};

/// Adds the layers, under torchvision's names, and returns the logits.
Activation& resnet(Graph& graph, const ResNetDesign& design, int classes) {
  ResNetBuilder builder(graph, design);
  Activation* features = &builder.stem();
  for (std::size_t stage = 0; stage < design.stage_blocks.size(); ++stage) {
    for (int block = 0; block < design.stage_blocks[stage]; ++block) {
      const int stride = stage > 0 && block == 0 ? 2 : 1;
      features = &builder.block(fmt::format("layer{}.{}", stage + 1, block), *features, design.width << stage,
                                stride);
    }
  }
  return linear(graph, "fc", global_average_pool(graph, *features), classes);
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
