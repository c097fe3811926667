#include "models/nn/network.hpp"

#include <algorithm>
#include <cmath>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "models/nn/architectures.hpp"
#include "models/nn/graph/matrix_loops.hpp"
#include "models/nn/graph/onednn.hpp"

namespace lockstep {
namespace {

// Within these, no size that the layers compute can overflow.
constexpr int max_side = 4096;
constexpr int max_channels = 64;
constexpr int max_classes = 100'000;

void check_range(const char* what, int value, int highest) {
  if (value < 1 || value > highest) refuse("{} must be 1 to {}, not {}", what, highest, value);
}

const NetworkOptions& checked(const NetworkOptions& options) {
  check_range("the images' height", options.input.height, max_side);
  check_range("the images' width", options.input.width, max_side);
  check_range("the number of channels", options.input.channels, max_channels);
  check_range("the number of classes", options.classes, max_classes);
  if (options.max_samples == 0) refuse("a micro-batch needs room for at least one sample");
  return options;
}

void check_memory(const NetworkOptions& options) {
  const Footprint footprint = footprint_of(options);
  const std::uint64_t memory = total_memory();
  const std::uint64_t fitting =
      (memory - std::min(memory, 2 * footprint.parameter_bytes)) / footprint.sample_bytes;
  if (options.max_samples > fitting) {
    refuse("{} cannot hold a micro-batch of {} samples of {}x{}x{}: this machine's {} fit at most {}",
           options.model, options.max_samples, options.input.channels, options.input.height,
           options.input.width, format_size(memory), fitting);
  }
}

void check_batch(const Batch& batch, const NetworkOptions& options) {
  if (batch.size() > options.max_samples) {
    refuse("a batch of {} samples is over this network's maximum of {}", batch.size(), options.max_samples);
  }
  if (batch.images.size() != batch.size() * options.input.size()) {
    refuse("a batch of {} samples needs {} pixel values, not {}", batch.size(),
           batch.size() * options.input.size(), batch.images.size());
  }
  for (const int label : batch.labels) {
    if (label < 0 || label >= options.classes)
      refuse("labels must be 0 to {}, not {}", options.classes - 1, label);
  }
}

/// Scores the logits, and writes their gradient for `scale` times the sum of the losses.
Score cross_entropy(const Activation& logits, std::span<const int> labels, float scale) {
  const int classes = logits.shape.channels;
  const float* row = logits.values;
  float* gradient = logits.gradient;
  Score score;
  for (const int label : labels) {
    const float* best = std::max_element(row, row + classes);
    double total = 0;
    for (int i = 0; i < classes; ++i) {
      gradient[i] = std::exp(row[i] - *best);
      total += gradient[i];
    }
    for (int i = 0; i < classes; ++i) {
      gradient[i] = static_cast<float>(gradient[i] / total - (i == label ? 1 : 0)) * scale;
    }
    score.loss_sum += std::log(total) + *best - row[label];
    if (best == row + label && std::isfinite(total)) ++score.correct;
    row += classes;
    gradient += classes;
  }
  return score;
}

}  // namespace

Footprint footprint_of(const NetworkOptions& options) {
  Graph graph(checked(options).input);
  build_model(options.model, graph, options.classes);
  return {graph.parameters().count() * sizeof(float), graph.bytes_per_sample()};
}

struct Network::State {
  explicit State(const NetworkOptions& wanted)
      : options(checked(wanted)),
        graph(options.input),
        logits(build_model(options.model, graph, options.classes)) {
    check_memory(options);
    graph.allocate(options.max_samples);
    parameters = Floats(graph.parameters().count());
    gradient = Floats(graph.parameters().count());
    buffers = Floats(graph.buffers().count());
    statistics = Floats(graph.buffers().count());
    graph.parameters().initialise(parameters.view(), options.seed);
    graph.buffers().initialise(buffers.view(), options.seed);
  }

  /// Puts the images in place, and returns a pass of inference over them.
  Pass begin(const Batch& batch) {
    check_batch(batch, options);
    samples = batch.size();
    transpose_each(batch.images.data(), samples, options.input.channels, options.input.area(),
                   graph.images().values);
    return {.samples = samples,
            .parameters = parameters.view().data(),
            .buffers = buffers.view().data(),
            .scratch = &scratch};
  }

  NetworkOptions options;
  Graph graph;
  const Activation& logits;
  Floats parameters;
  Floats gradient;
  Floats buffers;
  Floats statistics;
  AlignedMemory scratch;
  std::size_t samples = 0;
};

Network::Network(const NetworkOptions& options) : state_(std::make_unique<State>(options)) {}
Network::Network(Network&&) noexcept = default;
Network& Network::operator=(Network&&) noexcept = default;
Network::~Network() = default;

const NetworkOptions& Network::options() const { return state_->options; }
std::span<float> Network::parameters() { return state_->parameters.view(); }
std::span<const float> Network::parameters() const { return state_->parameters.view(); }
const TensorTable& Network::parameter_tensors() const { return state_->graph.parameters().table(); }
std::span<float> Network::gradient() { return state_->gradient.view(); }
std::span<float> Network::buffers() { return state_->buffers.view(); }
std::span<const float> Network::buffers() const { return state_->buffers.view(); }
const TensorTable& Network::buffer_tensors() const { return state_->graph.buffers().table(); }
std::span<const float> Network::batch_statistics() const { return state_->statistics.view(); }

std::span<const float> Network::logits() const {
  return {state_->logits.values, state_->samples * state_->logits.shape.size()};
}

Score Network::train(const Batch& batch, const TrainingPass& pass) {
  const std::span<float> destination = pass.gradient.empty() ? gradient() : pass.gradient;
  if (destination.size() != parameters().size()) {
    refuse("the gradient needs room for {} values, not {}", parameters().size(), destination.size());
  }
  const OneThread one_thread;
  Pass layers = state_->begin(batch);
  layers.training = true;
  layers.gradient = destination.data();
  layers.statistics = state_->statistics.view().data();
  if (pass.sum_over_ranks) layers.sum_over_ranks = &pass.sum_over_ranks;
  state_->graph.forward(layers);
  const Score score = cross_entropy(state_->logits, batch.labels, pass.scale);
  state_->graph.backward(layers, pass.on_gradient);
  return score;
}

Score Network::evaluate(const Batch& batch) {
  const OneThread one_thread;
  state_->graph.forward(state_->begin(batch));
  return cross_entropy(state_->logits, batch.labels, 0);
}

}  // namespace lockstep
