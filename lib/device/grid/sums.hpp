// What one thread does to accumulate gradients, and to find their norm.
#pragma once

#include "lib/device/grid/walk.hpp"
#include "lib/kernels/terms.hpp"

namespace lockstep::device {

struct Accumulate {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    Accumulate body{static_cast<float>(work.factor), work.add};
    walk<float, float>(work, thread, body);
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) const {
    auto values = load<float, lanes>(piece.in, index);
    if (add) {
      const auto sums = load_aligned<float, lanes>(piece.out, index);
      for (unsigned i = 0; i < lanes; ++i) values.lane[i] = add_term(sums.lane[i], weight, values.lane[i]);
    } else {
      for (float& value : values.lane) value = first_term(weight, value);
    }
    store_aligned(piece.out, index, values);
  }

  float weight;
  bool add;
};

struct AccumulateFixed {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    AccumulateFixed body{work.factor, work.bound, work.add};
    walk<std::int64_t, float>(work, thread, body);
    if (body.rejected != 0) atomic_add(static_cast<std::uint64_t*>(work.result), body.rejected);
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) {
    const auto values = load<float, lanes>(piece.in, index);
    Vector<std::int64_t, lanes> sums{};
    if (add) sums = load_aligned<std::int64_t, lanes>(piece.out, index);
    for (unsigned i = 0; i < lanes; ++i) {
      const FixedTerm term = fixed_term(weight, values.lane[i], bound);
      sums.lane[i] += term.units;
      rejected += term.rejected & 1;
    }
    store_aligned(piece.out, index, sums);
  }

  double weight;
  double bound;
  bool add;
  std::uint64_t rejected = 0;
};

struct FromFixed {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    FromFixed body;
    walk<float, std::int64_t>(work, thread, body);
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) const {
    const auto sums = load<std::int64_t, lanes>(piece.in, index);
    Vector<float, lanes> values;
    for (unsigned i = 0; i < lanes; ++i) values.lane[i] = float_of_fixed(sums.lane[i]);
    store_aligned(piece.out, index, values);
  }
};

/// Its pieces have no output, and so no head: which thread adds an element does not depend on its address.
struct Squares {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    Squares body;
    walk<float, float>(work, thread, body);
    static_cast<double*>(work.result)[thread.block * block_threads + thread.index] += body.sum;
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) {
    const auto values = load<float, lanes>(piece.in, index);
    for (const float value : values.lane) sum += square_of(value);
  }

  double sum = 0;
};

struct FoldSquares {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    double* const column = static_cast<double*>(work.result) + thread.index;
    double sum = 0;
    for (std::size_t block = 0; block < square_blocks; ++block) sum += column[block * block_threads];
    *column = sum;
  }
};

}  // namespace lockstep::device
