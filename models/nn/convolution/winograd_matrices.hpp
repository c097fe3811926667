// Winograd's minimal filtering: a tile of outputs is  O [(W w W') * (I x I')] O',  where * multiplies element
// by element and ' transposes. The matrices come from evaluating polynomials at a few points (Toom-Cook).
#pragma once

#include <array>
#include <cstddef>

namespace lockstep::winograd {

/// Exact in binary. Near 1 on either side, so that no power of them grows large and magnifies rounding.
inline constexpr std::array<float, 5> points{0, 0.625F, -0.625F, 1.5F, -1.5F};
/// Of an input tile: a pixel for each point, and one for infinity.
inline constexpr std::size_t tile_side = points.size() + 1;

template <std::size_t rows, std::size_t columns>
using Coefficients = std::array<std::array<float, columns>, rows>;

template <std::size_t rows, std::size_t columns>
constexpr Coefficients<columns, rows> transposed(const Coefficients<rows, columns>& matrix) {
  Coefficients<columns, rows> result{};
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) result[j][i] = matrix[i][j];
  }
  return result;
}

/// Row i evaluates a polynomial at point i, and the last row at infinity.
template <std::size_t terms>
constexpr Coefficients<tile_side, terms> evaluation() {
  Coefficients<tile_side, terms> matrix{};
  for (std::size_t i = 0; i < points.size(); ++i) {
    for (std::size_t k = 0; k < terms; ++k) matrix[i][k] = k == 0 ? 1 : matrix[i][k - 1] * points[i];
  }
  matrix.back().back() = 1;
  return matrix;
}

/// Row i is the polynomial whose roots are all the points but point i.
constexpr Coefficients<tile_side, tile_side> input_matrix() {
  Coefficients<tile_side, tile_side> matrix{};
  for (std::size_t i = 0; i < tile_side; ++i) {
    matrix[i][0] = 1;
    for (std::size_t root = 0; root < points.size(); ++root) {
      if (root == i) continue;
      for (std::size_t k = tile_side - 1; k > 0; --k)
        matrix[i][k] = matrix[i][k - 1] - points[root] * matrix[i][k];
      matrix[i][0] *= -points[root];
    }
  }
  return matrix;
}

/// The divisions of Lagrange's interpolation go here, since weights are transformed least often.
template <std::size_t side>
constexpr Coefficients<tile_side, side> weight_matrix() {
  auto matrix = evaluation<side>();
  for (std::size_t i = 0; i < points.size(); ++i) {
    float denominator = 1;
    for (std::size_t other = 0; other < points.size(); ++other)
      denominator *= other == i ? 1 : points[i] - points[other];
    for (float& coefficient : matrix[i]) coefficient /= denominator;
  }
  return matrix;
}

/// For windows of `side` x `side`. The adjoints serve the backward pass.
template <std::size_t side>
struct Matrices {
  static constexpr std::size_t out_side = tile_side - side + 1;

  static constexpr auto input = input_matrix();
  static constexpr auto weights = weight_matrix<side>();
  static constexpr auto output_adjoint = evaluation<out_side>();
  static constexpr auto input_adjoint = transposed(input);
  static constexpr auto weights_adjoint = transposed(weights);
  static constexpr auto output = transposed(output_adjoint);
};

}  // namespace lockstep::winograd
