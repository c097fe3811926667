#include "models/nn/layers/norm_kernels.hpp"

#include <algorithm>
#include <array>

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "models/nn/layers/norm_kernels.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t max_lanes = 16;
constexpr hn::CappedTag<float, max_lanes> d;
using Vector = hn::Vec<decltype(d)>;

/// Sums are floats over this many rows, and doubles beyond.
constexpr std::size_t tile_rows = 32;

HWY_INLINE Vector load(const float* from) { return hn::LoadU(d, from); }

HWY_INLINE std::array<float, max_lanes> lanes_of(Vector vector) {
  std::array<float, max_lanes> lanes{};
  hn::StoreU(vector, d, lanes.data());
  return lanes;
}

HWY_INLINE void add_lanes(Vector vector, double* sums) {
  const auto lanes = lanes_of(vector);
  for (std::size_t lane = 0; lane < hn::Lanes(d); ++lane) sums[lane] += lanes[lane];
}

// A tile is summed about its first row, so that a large mean does not swallow the variance in float.
void add_tile_moments(Pixels tile, const float* x, double* HWY_RESTRICT sums, double* HWY_RESTRICT squares) {
  const Vector origin = load(x);
  Vector sum = hn::Zero(d);
  Vector square = hn::Zero(d);
  for (std::size_t row = 1; row < tile.rows; ++row) {
    const Vector offset = hn::Sub(load(x + row * tile.channels), origin);
    sum = hn::Add(sum, offset);
    square = hn::MulAdd(offset, offset, square);
  }
  const auto sum_lanes = lanes_of(sum);
  const auto square_lanes = lanes_of(square);
  for (std::size_t lane = 0; lane < hn::Lanes(d); ++lane) {
    const double total = sum_lanes[lane] + static_cast<double>(tile.rows) * x[lane];
    sums[lane] += total;
    squares[lane] += square_lanes[lane] + (total + sum_lanes[lane]) * x[lane];
  }
}

void moments_loop(Pixels pixels, const float* x, double* sums, double* squares) {
  for (std::size_t first = 0; first < pixels.rows; first += tile_rows) {
    const Pixels tile{std::min(tile_rows, pixels.rows - first), pixels.channels};
    for (std::size_t c = 0; c < pixels.channels; c += hn::Lanes(d)) {
      add_tile_moments(tile, x + first * pixels.channels + c, sums + c, squares + c);
    }
  }
}

// Jobs come by value: vector stores could alias a reference's fields, which would be reloaded each time.
void normalise_loop(Pixels pixels, Normalisation job) {
  for (std::size_t row = 0, i = 0; row < pixels.rows; ++row) {
    for (std::size_t c = 0; c < pixels.channels; c += hn::Lanes(d), i += hn::Lanes(d)) {
      Vector y = hn::MulAdd(load(job.x + i), load(job.scale + c), load(job.shift + c));
      if (job.addend != nullptr) y = hn::Add(y, load(job.addend + i));
      if (job.relu) y = hn::IfThenZeroElse(hn::Lt(y, hn::Zero(d)), y);  // Keeps NaN.
      hn::StoreU(y, d, job.y + i);
    }
  }
}

void gradient_sums_loop(Pixels pixels, GradientSums job) {
  for (std::size_t first = 0; first < pixels.rows; first += tile_rows) {
    const std::size_t end = std::min(first + tile_rows, pixels.rows) * pixels.channels;
    for (std::size_t c = 0; c < pixels.channels; c += hn::Lanes(d)) {
      const Vector mean = load(job.mean + c);
      Vector sum = hn::Zero(d);
      Vector product = hn::Zero(d);
      for (std::size_t i = first * pixels.channels + c; i < end; i += pixels.channels) {
        Vector g = load(job.dy + i);
        if (job.y != nullptr) g = hn::IfThenZeroElse(hn::Eq(load(job.y + i), hn::Zero(d)), g);
        hn::StoreU(g, d, job.g + i);
        sum = hn::Add(sum, g);
        product = hn::MulAdd(g, hn::Sub(load(job.x + i), mean), product);
      }
      add_lanes(sum, job.sums + c);
      add_lanes(product, job.products + c);
    }
  }
}

void input_gradient_loop(Pixels pixels, InputGradient job) {
  for (std::size_t row = 0, i = 0; row < pixels.rows; ++row) {
    for (std::size_t c = 0; c < pixels.channels; c += hn::Lanes(d), i += hn::Lanes(d)) {
      const Vector centred = hn::Sub(load(job.x + i), load(job.mean + c));
      const Vector through_statistics = hn::MulAdd(centred, load(job.slope + c), load(job.shift + c));
      hn::StoreU(hn::MulAdd(load(job.g + i), load(job.scale + c), through_statistics), d, job.dx + i);
    }
  }
}

}  // namespace
}  // namespace lockstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep {

HWY_EXPORT(moments_loop);
HWY_EXPORT(normalise_loop);
HWY_EXPORT(gradient_sums_loop);
HWY_EXPORT(input_gradient_loop);

void add_moments(Pixels pixels, const float* x, double* sums, double* squares) {
  HWY_DYNAMIC_DISPATCH(moments_loop)(pixels, x, sums, squares);
}

void normalise(Pixels pixels, const Normalisation& job) { HWY_DYNAMIC_DISPATCH(normalise_loop)(pixels, job); }

void add_gradient_sums(Pixels pixels, const GradientSums& job) {
  HWY_DYNAMIC_DISPATCH(gradient_sums_loop)(pixels, job);
}

void write_input_gradient(Pixels pixels, const InputGradient& job) {
  HWY_DYNAMIC_DISPATCH(input_gradient_loop)(pixels, job);
}

}  // namespace lockstep
#endif
