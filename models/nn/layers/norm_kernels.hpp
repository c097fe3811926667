// BatchNorm's four sweeps over memory, in SIMD. oneDNN's BatchNorm cannot stop for a sum over ranks.
#pragma once

#include <cstddef>

namespace lockstep {

/// The size of an activation, as a matrix with a row for each pixel of each sample.
struct Pixels {
  std::size_t rows = 0;
  std::size_t channels = 0;  ///< A multiple of 16.
};

/// Adds each channel's sum of x to `sums`, and of x^2 to `squares`.
void add_moments(Pixels pixels, const float* x, double* sums, double* squares);

/// y = x * scale + shift + addend, then ReLU if asked.
struct Normalisation {
  const float* x = nullptr;
  const float* scale = nullptr;  ///< For each channel, as is `shift`.
  const float* shift = nullptr;
  const float* addend = nullptr;  ///< May be null.
  bool relu = false;
  float* y = nullptr;
};
void normalise(Pixels pixels, const Normalisation& job);

/// g = dy, or zero where a ReLU made y zero. Adds each channel's sum of g to `sums`, and of g * (x - mean) to
/// `products`.
struct GradientSums {
  const float* x = nullptr;
  const float* mean = nullptr;
  const float* y = nullptr;  ///< Null without a ReLU.
  const float* dy = nullptr;
  float* g = nullptr;  ///< May be `dy`.
  double* sums = nullptr;
  double* products = nullptr;
};
void add_gradient_sums(Pixels pixels, const GradientSums& job);

/// dx = g * scale + (x - mean) * slope + shift
struct InputGradient {
  const float* x = nullptr;
  const float* g = nullptr;
  const float* mean = nullptr;  ///< For each channel, as are the next three.
  const float* scale = nullptr;
  const float* slope = nullptr;
  const float* shift = nullptr;
  float* dx = nullptr;
};
void write_input_gradient(Pixels pixels, const InputGradient& job);

}  // namespace lockstep
