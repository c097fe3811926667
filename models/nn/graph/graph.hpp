// A network as a list of layers, each added after those that feed it.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "lib/aligned_memory.hpp"
#include "models/data/batch.hpp"
#include "models/nn/graph/declared_tensors.hpp"
#include "models/nn/graph/floats.hpp"

namespace lockstep {

/// What flows between layers: [sample][row][column][channel]. The pointers are set by Graph::allocate.
/// Only one layer may write the gradient, so two layers that read the same values need a fork.
struct Activation {
  ImageShape shape;
  float* values = nullptr;
  float* gradient = nullptr;  ///< Stays null for the images, whose gradient nobody needs.
};

/// What every layer sees of the pass in progress.
struct Pass {
  std::size_t samples = 0;  ///< May be zero.
  bool training = false;
  const float* parameters = nullptr;
  const float* buffers = nullptr;
  float* gradient = nullptr;
  float* statistics = nullptr;
  AlignedMemory* scratch = nullptr;  ///< Holds nothing from one layer to the next.
  const std::function<void(std::span<double>)>* sum_over_ranks = nullptr;
};

/// One operation of a network, with its forward and its backward pass.
class Layer {
 public:
  /// Its first input and its first output, which are the same if it works in place.
  Layer(const Activation& in, const Activation& out) : in_(in), out_(out) {}
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  virtual void forward(const Pass& pass) = 0;
  /// Writes the gradients of the layer's inputs and parameters (the latter only if there are samples).
  /// May overwrite the gradients of its outputs.
  virtual void backward(const Pass& pass) = 0;

 protected:
  const Activation& in_;
  const Activation& out_;
};

/// Owns the layers and the memory of their activations, and runs them in order.
class Graph {
 public:
  explicit Graph(ImageShape images) { add_activation(images); }

  Activation& images() { return activations_.front(); }
  Activation& add_activation(ImageShape shape);
  /// An activation with the values of `original` and a gradient of its own.
  Activation& add_alias(Activation& original);
  /// The layer owns the parameters declared since the layer before. It works in place on an activation
  /// that is in both lists.
  void add_layer(std::unique_ptr<Layer> layer, std::vector<Activation*> inputs,
                 std::vector<Activation*> outputs);

  DeclaredTensors& parameters() { return parameters_; }
  DeclaredTensors& buffers() { return buffers_; }

  /// What `allocate` takes for each sample, at least.
  [[nodiscard]] std::size_t bytes_per_sample() const;
  /// Call once, after the last layer.
  void allocate(std::size_t max_samples);

  void forward(const Pass& pass);
  /// The gradient of the last layer's output must have been written.
  void backward(const Pass& pass, const std::function<void(std::size_t)>& on_gradient);

 private:
  struct Node {
    std::unique_ptr<Layer> layer;
    std::vector<Activation*> inputs;
    std::vector<Activation*> outputs;
    std::size_t first_tensor = 0;
    std::size_t end_tensor = 0;
  };
  struct Alias {
    Activation activation;
    const Activation* original = nullptr;
  };
  [[nodiscard]] std::size_t largest_activation() const;
  void share_gradient_memory(std::size_t max_samples);

  std::deque<Activation> activations_;
  std::deque<Alias> aliases_;
  std::vector<Node> nodes_;
  DeclaredTensors parameters_;
  DeclaredTensors buffers_;
  Floats values_;
  std::vector<Floats> gradients_;
};

}  // namespace lockstep
