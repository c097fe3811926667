// What the layers need of oneDNN, versions 2 and 3, without its large header.
#pragma once

#include <cstddef>

namespace lockstep {

/// While this lives, oneDNN works on the calling thread alone.
class OneThread {
 public:
  OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread();

 private:
  int threads_before_;
};

/// A view of a dense matrix.
struct Matrix {
  const float* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  bool by_column = false;

  [[nodiscard]] Matrix transposed() const { return {data, columns, rows, !by_column}; }
};

/// Writes the product by rows. No dimension may be zero.
void multiply(Matrix left, Matrix right, float* product);

}  // namespace lockstep
