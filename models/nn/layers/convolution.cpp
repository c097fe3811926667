#include <cmath>

#include "models/nn/convolution/kernels.hpp"
#include "models/nn/layers/layers.hpp"

namespace lockstep {
namespace {

class Convolution : public Layer {
 public:
  Convolution(const Activation& in, const Activation& out, const ConvolutionShape& shape, std::size_t weight,
              std::size_t bias)
      : Layer(in, out),
        kernels_(suits_winograd(shape) ? winograd_convolution(shape) : onednn_convolution(shape)),
        weight_(weight),
        bias_(bias) {}

  void forward(const Pass& pass) override {
    if (pass.samples > 0) kernels_->forward(forward_data(pass));
  }

  void backward(const Pass& pass) override {
    if (pass.samples == 0) return;
    ConvolutionData data = forward_data(pass);
    data.out_gradient = out_.gradient;
    data.in_gradient = in_.gradient;
    data.weight_gradient = pass.gradient + weight_;
    data.bias_gradient = pass.gradient + bias_;
    kernels_->backward(data);
  }

 private:
  [[nodiscard]] ConvolutionData forward_data(const Pass& pass) const {
    return {.samples = pass.samples,
            .in = in_.values,
            .weights = pass.parameters + weight_,
            .bias = pass.parameters + bias_,
            .out = out_.values,
            .scratch = pass.scratch};
  }

  std::unique_ptr<ConvolutionKernels> kernels_;
  std::size_t weight_;
  std::size_t bias_;
};

}  // namespace

Activation& convolution(Graph& graph, const std::string& name, Activation& in,
                        const ConvolutionOptions& options) {
  const ConvolutionShape shape{in.shape, options.window.over(in.shape, options.channels), options.window,
                               options.bias};
  const int side = options.window.side;
  const auto fan = [&](int channels) { return static_cast<float>(channels * side * side); };
  const Initial uniform{Initial::uniform, 1 / std::sqrt(fan(in.shape.channels))};
  const Initial kaiming{Initial::normal, std::sqrt(2 / fan(options.channels))};
  const std::size_t weight =
      graph.parameters().add(name + ".weight", {options.channels, in.shape.channels, side, side},
                             options.kaiming ? kaiming : uniform);
  const std::size_t bias =
      options.bias ? graph.parameters().add(name + ".bias", {options.channels}, uniform) : 0;
  Activation& out = graph.add_activation(shape.out);
  graph.add_layer(std::make_unique<Convolution>(in, out, shape, weight, bias), {&in}, {&out});
  return out;
}

}  // namespace lockstep
