#include "models/nn/graph/graph.hpp"

#include <algorithm>

namespace lockstep {

Activation& Graph::add_activation(ImageShape shape) { return activations_.emplace_back(Activation{shape}); }

Activation& Graph::add_alias(Activation& original) {
  return aliases_.emplace_back(Alias{{original.shape}, &original}).activation;
}

void Graph::add_layer(std::unique_ptr<Layer> layer, std::vector<Activation*> inputs,
                      std::vector<Activation*> outputs) {
  const std::size_t first_tensor = nodes_.empty() ? 0 : nodes_.back().end_tensor;
  nodes_.push_back(
      {std::move(layer), std::move(inputs), std::move(outputs), first_tensor, parameters_.table().size()});
}

std::size_t Graph::largest_activation() const {
  std::size_t largest = 0;
  for (const Activation& activation : activations_) largest = std::max(largest, activation.shape.size());
  return largest;
}

std::size_t Graph::bytes_per_sample() const {
  std::size_t values = 2 * largest_activation();  // The gradients on both sides of a layer.
  for (const Activation& activation : activations_) values += activation.shape.size();
  return values * sizeof(float);
}

void Graph::allocate(std::size_t max_samples) {
  const auto room = [&](const Activation& activation) {
    return round_up(max_samples * activation.shape.size(), line_floats);
  };
  std::size_t total = 0;
  for (const Activation& activation : activations_) total += room(activation);
  values_ = Floats(total);
  float* next = values_.view().data();
  for (Activation& activation : activations_) {
    activation.values = next;
    next += room(activation);
  }
  for (Alias& alias : aliases_) alias.activation.values = alias.original->values;
  share_gradient_memory(max_samples);
}

// A gradient lives only from the layer that writes it to the layer that reads it, so a few arrays serve them
// all and stay in the cache.
void Graph::share_gradient_memory(std::size_t max_samples) {
  const std::size_t largest = largest_activation();
  std::vector<float*> unused;
  const auto provide = [&](Activation* activation) {
    if (activation->gradient != nullptr || activation == &images()) return;
    if (unused.empty()) unused.push_back(gradients_.emplace_back(max_samples * largest).view().data());
    activation->gradient = unused.back();
    unused.pop_back();
  };
  provide(nodes_.back().outputs.front());
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    std::ranges::for_each(node->inputs, provide);
    for (Activation* output : node->outputs) {
      if (std::ranges::count(node->inputs, output) == 0) unused.push_back(output->gradient);
    }
  }
}

void Graph::forward(const Pass& pass) {
  for (const Node& node : nodes_) node.layer->forward(pass);
}

void Graph::backward(const Pass& pass, const std::function<void(std::size_t)>& on_gradient) {
  if (pass.samples == 0) std::fill_n(pass.gradient, parameters_.count(), 0.0F);
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    node->layer->backward(pass);
    if (!on_gradient) continue;
    for (std::size_t tensor = node->end_tensor; tensor > node->first_tensor; --tensor)
      on_gradient(tensor - 1);
  }
}

}  // namespace lockstep
