#pragma once

#include <algorithm>
#include <cstddef>

namespace lockstep {

/// Transposes `count` matrices that follow each other.
inline void transpose_each(const float* in, std::size_t count, std::size_t rows, std::size_t columns,
                           float* out) {
  const std::size_t size = rows * columns;
  if (rows == 1 || columns == 1) {
    std::copy_n(in, count * size, out);
    return;
  }
  for (std::size_t first = 0; first < count * size; first += size) {
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t column = 0; column < columns; ++column) {
        out[first + column * rows + row] = in[first + row * columns + column];
      }
    }
  }
}

}  // namespace lockstep
