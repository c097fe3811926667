// Each direction is a sweep that sums, a sum over ranks if synchronised, and a sweep that writes.
#include <algorithm>
#include <cmath>

#include "models/nn/layers/layers.hpp"
#include "models/nn/layers/norm_kernels.hpp"

namespace lockstep {
namespace {

constexpr double epsilon = 1e-5;

struct Offsets {
  std::size_t weight = 0;
  std::size_t bias = 0;
  std::size_t mean = 0;
  std::size_t variance = 0;
};

class BatchNorm : public Layer {
 public:
  BatchNorm(const Activation& in, const Activation& out, AfterNorm after, Offsets at)
      : Layer(in, out),
        after_(after),
        at_(at),
        channels_(in.shape.channels),
        sums_(2 * channels_ + 1),
        inverse_deviation_(channels_),
        scale_(channels_),
        slope_(channels_),
        shift_(channels_) {}

  void forward(const Pass& pass) override {
    if (pass.training) {
      use_batch_statistics(pass);
    } else {
      for (std::size_t c = 0; c < channels_; ++c) {
        set_channel(pass, c, pass.buffers[at_.mean + c], pass.buffers[at_.variance + c]);
      }
    }
    normalise(pixels(pass), {.x = in_.values,
                             .scale = scale_.data(),
                             .shift = shift_.data(),
                             .addend = after_.add != nullptr ? after_.add->values : nullptr,
                             .relu = after_.relu,
                             .y = out_.values});
  }

  void backward(const Pass& pass) override {
    float* before_relu = after_.add != nullptr ? after_.add->gradient : out_.gradient;
    const float* mean = pass.statistics + at_.mean;
    std::ranges::fill(sums_, 0);
    add_gradient_sums(pixels(pass), {.x = in_.values,
                                     .mean = mean,
                                     .y = after_.relu ? out_.values : nullptr,
                                     .dy = out_.gradient,
                                     .g = before_relu,
                                     .sums = first_sums(),
                                     .products = second_sums()});
    // These stay this rank's share: the caller sums gradients over ranks.
    for (std::size_t c = 0; c < channels_; ++c) {
      pass.gradient[at_.bias + c] = static_cast<float>(first_sums()[c]);
      pass.gradient[at_.weight + c] = static_cast<float>(second_sums()[c] * inverse_deviation_[c]);
    }
    const double count = join_sums(pass);
    for (std::size_t c = 0; c < channels_; ++c) {
      const double inverse_variance = inverse_deviation_[c] * inverse_deviation_[c];
      shift_[c] = static_cast<float>(-scale_[c] * first_sums()[c] / count);
      slope_[c] = static_cast<float>(-scale_[c] * inverse_variance * second_sums()[c] / count);
    }
    write_input_gradient(pixels(pass), {.x = in_.values,
                                        .g = before_relu,
                                        .mean = mean,
                                        .scale = scale_.data(),
                                        .slope = slope_.data(),
                                        .shift = shift_.data(),
                                        .dx = in_.gradient});
  }

 private:
  [[nodiscard]] Pixels pixels(const Pass& pass) const { return {pass.samples * in_.shape.area(), channels_}; }
  double* first_sums() { return sums_.data(); }
  double* second_sums() { return sums_.data() + channels_; }

  /// Returns how many values each sum now covers, but at least 1.
  double join_sums(const Pass& pass) {
    sums_.back() = static_cast<double>(pixels(pass).rows);
    if (pass.sum_over_ranks != nullptr) (*pass.sum_over_ranks)(sums_);
    return std::max(sums_.back(), 1.0);
  }

  void use_batch_statistics(const Pass& pass) {
    std::ranges::fill(sums_, 0);
    add_moments(pixels(pass), in_.values, first_sums(), second_sums());
    const double count = join_sums(pass);
    const double unbiased = count / std::max(count - 1, 1.0);
    for (std::size_t c = 0; c < channels_; ++c) {
      const double mean = first_sums()[c] / count;
      const double variance = std::max(second_sums()[c] / count - mean * mean, 0.0);
      pass.statistics[at_.mean + c] = static_cast<float>(mean);
      pass.statistics[at_.variance + c] = static_cast<float>(variance * unbiased);
      set_channel(pass, c, mean, variance);
    }
  }

  void set_channel(const Pass& pass, std::size_t c, double mean, double variance) {
    inverse_deviation_[c] = 1 / std::sqrt(variance + epsilon);
    scale_[c] = static_cast<float>(pass.parameters[at_.weight + c] * inverse_deviation_[c]);
    shift_[c] = static_cast<float>(pass.parameters[at_.bias + c] - mean * scale_[c]);
  }

  AfterNorm after_;
  Offsets at_;
  std::size_t channels_;
  std::vector<double> sums_;  ///< Two for each channel, then the count: one message when synchronised.
  std::vector<double> inverse_deviation_;
  std::vector<float> scale_;
  std::vector<float> slope_;
  std::vector<float> shift_;
};

}  // namespace

Activation& batch_norm(Graph& graph, const std::string& name, Activation& in, AfterNorm after) {
  const std::vector<std::int64_t> shape{in.shape.channels};
  const Initial ones{Initial::constant, 1};
  const Offsets at{.weight = graph.parameters().add(name + ".weight", shape, ones),
                   .bias = graph.parameters().add(name + ".bias", shape, {}),
                   .mean = graph.buffers().add(name + ".running_mean", shape, {}),
                   .variance = graph.buffers().add(name + ".running_var", shape, ones)};
  Activation& out = graph.add_activation(in.shape);
  std::vector<Activation*> inputs{&in};
  if (after.add != nullptr) inputs.push_back(after.add);
  graph.add_layer(std::make_unique<BatchNorm>(in, out, after, at), inputs, {&out});
  return out;
}

}  // namespace lockstep
