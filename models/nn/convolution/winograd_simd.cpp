#include "models/nn/convolution/winograd_simd.hpp"

#include "models/nn/convolution/winograd_matrices.hpp"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "models/nn/convolution/winograd_simd.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::winograd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> d;
constexpr std::size_t lanes = hn::MaxLanes(d);
using Vector = hn::Vec<decltype(d)>;

/// Unrolled, with the matrix known, so that its zeros and ones cost nothing.
template <const auto& matrix, std::size_t columns>
HWY_INLINE Vector dot(std::size_t row, const std::array<Vector, columns>& values) {
  Vector sum = hn::Zero(d);
  bool started = false;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < columns; ++i) {
    const float factor = matrix[row][i];
    if (factor == 0) continue;
    if (!started) {
      sum = hn::Mul(hn::Set(d, factor), values[i]);
    } else if (factor == 1 || factor == -1) {
      sum = factor == 1 ? hn::Add(sum, values[i]) : hn::Sub(sum, values[i]);
    } else {
      sum = hn::MulAdd(hn::Set(d, factor), values[i], sum);
    }
    started = true;
  }
  return sum;
}

template <const auto& matrix, bool adds>
HWY_INLINE void transform_tile(const float* in, const Tiles& from, float* out, const Tiles& to) {
  constexpr std::size_t out_side = matrix.size();
  constexpr std::size_t in_side = matrix[0].size();
  std::array<std::array<Vector, in_side>, out_side> half;
#pragma GCC unroll 8
  for (std::size_t x = 0; x < in_side; ++x, in += from.column_stride) {
    std::array<Vector, in_side> column;
#pragma GCC unroll 8
    for (std::size_t y = 0; y < in_side; ++y) column[y] = hn::LoadU(d, in + y * from.row_stride);
#pragma GCC unroll 8
    for (std::size_t y = 0; y < out_side; ++y) half[y][x] = dot<matrix>(y, column);
  }
#pragma GCC unroll 8
  for (std::size_t y = 0; y < out_side; ++y, out += to.row_stride) {
#pragma GCC unroll 8
    for (std::size_t x = 0; x < out_side; ++x) {
      float* place = out + x * to.column_stride;
      const Vector value = dot<matrix>(x, half[y]);
      hn::StoreU(adds ? hn::Add(value, hn::LoadU(d, place)) : value, d, place);
    }
  }
}

template <const auto& matrix, bool adds = false>
void transform(Tiles from, Tiles to, std::size_t tiles, std::size_t channels) {
  for (std::size_t tile = 0; tile < tiles; ++tile) {
    const float* in = from.data + from.starts[tile];
    float* out = to.data + to.starts[tile];
    for (std::size_t c = 0; c < channels; c += lanes) transform_tile<matrix, adds>(in + c, from, out + c, to);
  }
}

/// A block of the product that stays in registers.
template <std::size_t rows, std::size_t vectors>
HWY_INLINE void multiply_block(const Product& job, std::size_t row, std::size_t column) {
  float* out = job.out + row * job.columns + column;
  std::array<Vector, rows * vectors> sums;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < sums.size(); ++i) {
    sums[i] = job.adds ? hn::LoadU(d, out + i / vectors * job.columns + i % vectors * lanes) : hn::Zero(d);
  }
  const float* left = job.left + row * job.left_row_stride;
  const float* right = job.right + column;
  for (std::size_t k = 0; k < job.inner; ++k, left += job.left_column_stride, right += job.columns) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const Vector factor = hn::Set(d, left[i / vectors * job.left_row_stride]);
      sums[i] = hn::MulAdd(factor, hn::LoadU(d, right + i % vectors * lanes), sums[i]);
    }
  }
#pragma GCC unroll 16
  for (std::size_t i = 0; i < sums.size(); ++i) {
    hn::StoreU(sums[i], d, out + i / vectors * job.columns + i % vectors * lanes);
  }
}

// It takes eight independent sums to keep the multipliers busy.
void multiply(const Product& given) {
  const Product job = given;  // Vector stores could alias the original, which would be reloaded each time.
  constexpr std::size_t step = product_row_step;
  std::size_t column = 0;
  for (; column + 2 * lanes <= job.columns; column += 2 * lanes) {
    for (std::size_t row = 0; row < job.rows; row += step) multiply_block<step, 2>(job, row, column);
  }
  if (column == job.columns) return;
  std::size_t row = 0;
  for (; row + 2 * step <= job.rows; row += 2 * step) multiply_block<2 * step, 1>(job, row, column);
  if (row < job.rows) multiply_block<step, 1>(job, row, column);
}

template <class M>
Scheme scheme() {
  return {tile_side,
          M::out_side,
          transform<M::input>,
          transform<M::weights>,
          transform<M::output>,
          transform<M::input_adjoint, true>,
          transform<M::weights_adjoint>,
          transform<M::output_adjoint>};
}

Simd table() { return {lanes, scheme<Matrices<3>>(), scheme<Matrices<5>>(), multiply}; }

}  // namespace
}  // namespace lockstep::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::winograd {

HWY_EXPORT(table);

Simd simd() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace lockstep::winograd
#endif
