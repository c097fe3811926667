#include <algorithm>

#include "models/nn/layers/layers.hpp"

namespace lockstep {
namespace {

class Relu : public Layer {
 public:
  explicit Relu(const Activation& data) : data_(data) {}

  // NaN must get through, or a diverged run would look healthy.
  void forward(const Pass& pass) override {
    std::transform(data_.values, end(pass), data_.values, [](float value) { return value < 0 ? 0 : value; });
  }

  void backward(const Pass& pass) override {
    std::transform(data_.values, end(pass), data_.gradient, data_.gradient,
                   [](float value, float gradient) { return value == 0 ? 0 : gradient; });
  }

 private:
  [[nodiscard]] float* end(const Pass& pass) const {
    return data_.values + pass.samples * data_.shape.size();
  }

  const Activation& data_;
};

}  // namespace

Activation& relu(Graph& graph, Activation& in) {
  graph.add_layer(std::make_unique<Relu>(in), {&in}, {&in});
  return in;
}

}  // namespace lockstep
