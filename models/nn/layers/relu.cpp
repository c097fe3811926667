#include <algorithm>

#include "models/nn/layers/layers.hpp"

namespace lockstep {
namespace {

class Relu : public Layer {
 public:
  using Layer::Layer;

  // NaN must get through, or a diverged run would look healthy.
  void forward(const Pass& pass) override {
    std::transform(in_.values, end(pass), in_.values, [](float value) { return value < 0 ? 0 : value; });
  }

  void backward(const Pass& pass) override {
    std::transform(in_.values, end(pass), in_.gradient, in_.gradient,
                   [](float value, float gradient) { return value == 0 ? 0 : gradient; });
  }

 private:
  [[nodiscard]] float* end(const Pass& pass) const { return in_.values + pass.samples * in_.shape.size(); }
};

}  // namespace

Activation& relu(Graph& graph, Activation& in) {
  graph.add_layer(std::make_unique<Relu>(in, in), {&in}, {&in});
  return in;
}

}  // namespace lockstep
