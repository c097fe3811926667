// Not oneDNN's pooling: its maximum drops NaN, which would hide a diverged layer.
#include <algorithm>
#include <cmath>

#include "models/nn/graph/matrix_loops.hpp"
#include "models/nn/layers/layers.hpp"

namespace lockstep {
namespace {

class MaxPool : public Layer {
 public:
  MaxPool(const Activation& in, const Activation& out, Window window) : Layer(in, out), window_(window) {}

  void forward(const Pass& pass) override {
    const int channels = in_.shape.channels;
    for (std::size_t sample = 0; sample < pass.samples; ++sample) {
      std::fill_n(out_.values + sample * out_.shape.size(), out_.shape.size(), -INFINITY);
      for_each_pair(sample, [&](std::size_t in, std::size_t out) {
        const float* values = in_.values + in;
        float* best = out_.values + out;
        for (int i = 0; i < channels; ++i) {
          const float larger = values[i] > best[i] ? values[i] : best[i];
          best[i] = std::isnan(values[i]) ? values[i] : larger;
        }
      });
    }
  }

  // The first value that equals the maximum takes all of its gradient, as in PyTorch. Where a ReLU has since
  // changed the maximum, that gradient is zero.
  void backward(const Pass& pass) override {
    const int channels = in_.shape.channels;
    for (std::size_t sample = 0; sample < pass.samples; ++sample) {
      std::fill_n(in_.gradient + sample * in_.shape.size(), in_.shape.size(), 0.0F);
      for_each_pair(sample, [&](std::size_t in, std::size_t out) {
        hand_over(in_.values + in, out_.values + out, out_.gradient + out, in_.gradient + in, channels);
      });
    }
  }

 private:
  static void hand_over(const float* values, const float* best, float* __restrict left,
                        float* __restrict taken, int channels) {
    for (int i = 0; i < channels; ++i) {
      const float share = left[i] * (values[i] == best[i] ? 1.0F : 0.0F);
      taken[i] += share;
      left[i] -= share;
    }
  }

  /// Calls `visit` with the offsets of each output pixel and each input pixel in its window.
  template <class Visit>
  void for_each_pair(std::size_t sample, const Visit& visit) const {
    const ImageShape in = in_.shape;
    std::size_t out = sample * out_.shape.size();
    for (int row = 0; row < out_.shape.height; ++row) {
      const int top = row * window_.stride - window_.padding;
      for (int column = 0; column < out_.shape.width; ++column, out += in.channels) {
        const int left = column * window_.stride - window_.padding;
        for (int y = std::max(top, 0); y < std::min(top + window_.side, in.height); ++y) {
          for (int x = std::max(left, 0); x < std::min(left + window_.side, in.width); ++x) {
            visit(((sample * in.height + y) * in.width + x) * in.channels, out);
          }
        }
      }
    }
  }

  Window window_;
};

class GlobalAveragePool : public Layer {
 public:
  GlobalAveragePool(const Activation& in, const Activation& out)
      : Layer(in, out), channels_(in.shape.channels), area_(in.shape.area()) {}

  void forward(const Pass& pass) override {
    for (std::size_t sample = 0; sample < pass.samples; ++sample) {
      float* sum = out_.values + sample * channels_;
      sum_rows(in_.values + sample * in_.shape.size(), area_, channels_, sum);
      divide_by_area(sum);
    }
  }

  void backward(const Pass& pass) override {
    float* pixel = in_.gradient;
    for (std::size_t sample = 0; sample < pass.samples; ++sample) {
      float* gradient = out_.gradient + sample * channels_;
      divide_by_area(gradient);
      for (std::size_t i = 0; i < area_; ++i) pixel = std::copy_n(gradient, channels_, pixel);
    }
  }

 private:
  void divide_by_area(float* pixel) const {
    for (float& value : std::span(pixel, channels_)) value /= static_cast<float>(area_);
  }

  std::size_t channels_;
  std::size_t area_;
};

}  // namespace

Activation& max_pool(Graph& graph, Activation& in, Window window) {
  Activation& out = graph.add_activation(window.over(in.shape, in.shape.channels));
  graph.add_layer(std::make_unique<MaxPool>(in, out, window), {&in}, {&out});
  return out;
}

Activation& global_average_pool(Graph& graph, Activation& in) {
  Activation& out = graph.add_activation({in.shape.channels, 1, 1});
  graph.add_layer(std::make_unique<GlobalAveragePool>(in, out), {&in}, {&out});
  return out;
}

}  // namespace lockstep
