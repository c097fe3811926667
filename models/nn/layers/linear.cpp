#include <cmath>

#include "models/nn/graph/matrix_loops.hpp"
#include "models/nn/graph/onednn.hpp"
#include "models/nn/layers/layers.hpp"

namespace lockstep {
namespace {

class Flatten : public Layer {
 public:
  using Layer::Layer;

  void forward(const Pass& pass) override {
    transpose_each(in_.values, pass.samples, in_.shape.area(), in_.shape.channels, out_.values);
  }

  void backward(const Pass& pass) override {
    if (in_.gradient == nullptr) return;
    transpose_each(out_.gradient, pass.samples, in_.shape.channels, in_.shape.area(), in_.gradient);
  }
};

class Linear : public Layer {
 public:
  Linear(const Activation& in, const Activation& out, std::size_t weight, std::size_t bias)
      : Layer(in, out), inputs_(in.shape.size()), outputs_(out.shape.size()), weight_(weight), bias_(bias) {}

  void forward(const Pass& pass) override {
    if (pass.samples == 0) return;
    multiply({in_.values, pass.samples, inputs_}, weights(pass).transposed(), out_.values);
    add_to_each_row(pass.parameters + bias_, pass.samples, outputs_, out_.values);
  }

  void backward(const Pass& pass) override {
    if (pass.samples == 0) return;
    const Matrix out_gradient{out_.gradient, pass.samples, outputs_};
    if (in_.gradient != nullptr) multiply(out_gradient, weights(pass), in_.gradient);
    multiply(out_gradient.transposed(), {in_.values, pass.samples, inputs_}, pass.gradient + weight_);
    sum_rows(out_.gradient, pass.samples, outputs_, pass.gradient + bias_);
  }

 private:
  [[nodiscard]] Matrix weights(const Pass& pass) const {
    return {pass.parameters + weight_, outputs_, inputs_};
  }

  std::size_t inputs_;
  std::size_t outputs_;
  std::size_t weight_;
  std::size_t bias_;
};

Activation& flatten(Graph& graph, Activation& in) {
  if (in.shape.channels == 1 || in.shape.area() == 1) return in;
  Activation& out = graph.add_activation({static_cast<int>(in.shape.size()), 1, 1});
  graph.add_layer(std::make_unique<Flatten>(in, out), {&in}, {&out});
  return out;
}

}  // namespace

Activation& linear(Graph& graph, const std::string& name, Activation& in, int features, float gain) {
  Activation& flat = flatten(graph, in);
  Activation& out = graph.add_activation({features, 1, 1});
  const auto inputs = static_cast<std::int64_t>(flat.shape.size());
  const Initial initial{Initial::uniform, 1 / std::sqrt(static_cast<float>(inputs))};
  const std::size_t weight =
      graph.parameters().add(name + ".weight", {features, inputs}, {Initial::uniform, gain * initial.size});
  const std::size_t bias = graph.parameters().add(name + ".bias", {features}, initial);
  graph.add_layer(std::make_unique<Linear>(flat, out, weight, bias), {&flat}, {&out});
  return out;
}

}  // namespace lockstep
