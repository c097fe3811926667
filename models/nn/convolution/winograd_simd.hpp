// The inner loops of Winograd's convolution. Channels are contiguous, and padded to whole vectors.
#pragma once

#include <cstddef>

namespace lockstep::winograd {

/// Square tiles of pixels, somewhere in memory. Distances are in floats.
struct Tiles {
  float* data = nullptr;
  const std::size_t* starts = nullptr;  ///< Of each tile.
  std::size_t row_stride = 0;
  std::size_t column_stride = 0;
};

/// For each tile x and each channel, writes M x M' for one of the matrices of winograd_matrices.hpp.
using Transform = void (*)(Tiles from, Tiles to, std::size_t tiles, std::size_t channels);

struct Scheme {
  std::size_t in_side = 0;
  std::size_t out_side = 0;
  Transform input = nullptr;
  Transform weights = nullptr;
  Transform output = nullptr;
  Transform input_adjoint = nullptr;  ///< Adds to what is there, since input tiles overlap.
  Transform weights_adjoint = nullptr;
  Transform output_adjoint = nullptr;
};

inline constexpr std::size_t product_row_step = 4;

/// out (+)= left * right, for matrices so small that a BLAS call would spend its time packing them.
struct Product {
  std::size_t rows = 0;  ///< A multiple of product_row_step.
  std::size_t inner = 0;
  std::size_t columns = 0;  ///< Whole vectors.
  const float* left = nullptr;
  std::size_t left_row_stride = 0;
  std::size_t left_column_stride = 0;
  const float* right = nullptr;  ///< Dense, by rows, as is `out`.
  float* out = nullptr;
  bool adds = false;
};

struct Simd {
  std::size_t lanes = 0;
  Scheme for_3x3;
  Scheme for_5x5;
  void (*multiply)(const Product&) = nullptr;
};

/// The best for this CPU.
Simd simd();

}  // namespace lockstep::winograd
