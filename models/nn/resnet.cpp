#include "models/nn/resnet.hpp"

#include <fmt/core.h>

#include "models/nn/layers/layers.hpp"

namespace lockstep {
namespace {

constexpr int bottleneck_expansion = 4;

/// A convolution, padded to keep the image's size at stride 1, and its BatchNorm.
struct Unit {
  int channels = 0;
  int side = 1;
  int stride = 1;
};

class Builder {
 public:
  Builder(Graph& graph, const ResNetDesign& design) : graph_(graph), design_(design) {}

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

}  // namespace

Activation& resnet(Graph& graph, const ResNetDesign& design, int classes) {
  Builder builder(graph, design);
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

}  // namespace lockstep
