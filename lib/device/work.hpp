// One kernel launch, as plain data. It travels to the GPU as the kernel's argument.
#pragma once

#include <cstddef>
#include <cstdint>

#include <lockstep/buffer.hpp>

namespace lockstep::device {

inline constexpr unsigned block_threads = 256;
/// What a thread loads or stores at once, of the wider of a kernel's two types.
inline constexpr unsigned vector_bytes = 16;
/// What a block takes at a time, in vectors.
inline constexpr unsigned tile_vectors = 4 * block_threads;

/// A pattern repeats after this many elements. Its table holds `pattern_period` vectors: as many periods as
/// a vector has elements. The period is odd, so some aligned vector begins at each entry.
inline constexpr unsigned pattern_period = 1021;

/// The most blocks that sum squares. The order of addition depends on it, so no GPU has a say in it.
inline constexpr unsigned square_blocks = 1024;

enum class Kernel : std::uint8_t {
  fill,              ///< out = the pattern in `in`, from entry `start`.
  verify,            ///< Compares out with the same, into a Mismatches at `result`.
  copy,              ///< out = in.
  convert,           ///< out = factor * in, between floats.
  accumulate,        ///< out = factor * in, plus out if `add`.
  accumulate_fixed,  ///< The same in fixed point. Counts terms that reach `bound` into a word at `result`.
  from_fixed,
  squares,       ///< Each thread adds some squares of `in` to its own double at `result`.
  fold_squares,  ///< One block adds those of all blocks into the first block's.
};

/// A range of elements. Those of one launch do not overlap, except that `out` may be its own `in`.
struct Piece {
  void* out;
  const void* in;
  std::uint64_t count;
  /// The tiles of this piece and all before it.
  std::uint64_t tiles_so_far;
};

struct Mismatches {
  static constexpr unsigned kept = 4;
  static constexpr std::uint64_t none = ~std::uint64_t{0};

  std::uint64_t count = 0;
  /// The lowest positions, in order.
  std::uint64_t first[kept] = {none, none, none, none};
};

struct Work {
  /// A kernel's arguments must fit in 4 KiB.
  static constexpr unsigned most_pieces = 64;

  Kernel kernel;
  DataType out_type;
  DataType in_type;
  bool add = false;
  double factor = 1;
  double bound = 0;
  std::uint64_t start = 0;
  /// The position that `verify` gives its first element.
  std::uint64_t label = 0;
  void* result = nullptr;

  unsigned blocks = 0;
  unsigned piece_count = 0;
  Piece pieces[most_pieces] = {};
};

}  // namespace lockstep::device
