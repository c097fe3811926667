// Plain loops over dense matrices stored by rows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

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

inline void add_to_each_row(const float* row, std::size_t rows, std::size_t columns, float* matrix) {
  for (std::size_t i = 0; i < rows; ++i, matrix += columns)
    std::transform(row, row + columns, matrix, matrix, std::plus());
}

inline void sum_rows(const float* matrix, std::size_t rows, std::size_t columns, float* sum) {
  std::fill_n(sum, columns, 0.0F);
  for (std::size_t i = 0; i < rows; ++i, matrix += columns)
    std::transform(sum, sum + columns, matrix, sum, std::plus());
}

}  // namespace lockstep
