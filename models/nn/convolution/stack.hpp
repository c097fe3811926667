#pragma once

#include "lib/aligned_memory.hpp"
#include "models/nn/convolution/winograd_simd.hpp"
#include "models/nn/graph/floats.hpp"

namespace lockstep::winograd {

/// One dense matrix for each position in a square, in memory that is someone else's.
struct Stack {
  std::size_t side = 0;
  std::size_t rows = 0;
  std::size_t columns = 0;
  float* data = nullptr;

  [[nodiscard]] std::size_t positions() const { return side * side; }
  /// The extra cache line keeps the matrices out of each other's cache sets.
  [[nodiscard]] std::size_t stride() const { return round_up(rows * columns, line_floats) + line_floats; }
  [[nodiscard]] std::size_t size() const { return positions() * stride(); }
  [[nodiscard]] float* at(std::size_t position) const { return data + position * stride(); }
  /// A tile runs through all the matrices, from the same start in each.
  [[nodiscard]] Tiles tiles(const std::size_t* starts) const {
    return {data, starts, side * stride(), stride()};
  }
};

/// A filter or its gradient, as a window's taps and as transformed.
struct Filter {
  Stack taps;
  Stack transformed;
};

/// Takes the whole of each matrix as the channels of one tile.
inline void transform_stack(Transform transform, const Stack& from, const Stack& to) {
  const std::size_t start = 0;
  transform(from.tiles(&start), to.tiles(&start), 1, from.rows * from.columns);
}

}  // namespace lockstep::winograd
