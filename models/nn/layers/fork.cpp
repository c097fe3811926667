#include <algorithm>

#include "models/nn/layers/layers.hpp"

namespace lockstep {
namespace {

class Fork : public Layer {
 public:
  Fork(const Activation& in, const Activation& first, const Activation& second)
      : Layer(in, first), second_(second) {}

  void forward(const Pass& /*pass*/) override {}

  void backward(const Pass& pass) override {
    const std::size_t count = pass.samples * in_.shape.size();
    std::transform(out_.gradient, out_.gradient + count, second_.gradient, in_.gradient, std::plus());
  }

 private:
  const Activation& second_;
};

}  // namespace

std::pair<Activation&, Activation&> fork_activation(Graph& graph, Activation& in) {
  Activation& first = graph.add_alias(in);
  Activation& second = graph.add_alias(in);
  graph.add_layer(std::make_unique<Fork>(in, first, second), {&in}, {&first, &second});
  return {first, second};
}

}  // namespace lockstep
