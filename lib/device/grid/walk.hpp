// How a grid of threads covers the pieces of a launch. No thread waits for another, so the CPU can run the
// same code one thread after the other.
#pragma once

#include <type_traits>

#include "lib/device/work.hpp"
#include "lib/kernels/host_device.hpp"

/// Before a loop that seldom runs, whose copies would only cost registers.
#ifdef __CUDA_ARCH__
#define LOCKSTEP_KEEP_ROLLED _Pragma("unroll 1")
#else
#define LOCKSTEP_KEEP_ROLLED
#endif

namespace lockstep::device {

struct Thread {
  unsigned block;
  /// Within its block.
  unsigned index;
};

template <class T, unsigned lanes>
struct alignas(lanes * sizeof(T)) Vector {
  T lane[lanes];
};

template <class T, unsigned lanes>
LOCKSTEP_HOST_DEVICE Vector<T, lanes> load_aligned(const void* data, std::uint64_t index) {
  return *reinterpret_cast<const Vector<T, lanes>*>(static_cast<const T*>(data) + index);
}

/// A piece's input need not be aligned where its output is.
template <class T, unsigned lanes>
LOCKSTEP_HOST_DEVICE Vector<T, lanes> load(const void* data, std::uint64_t index) {
  const T* const first = static_cast<const T*>(data) + index;
  if constexpr (lanes > 1) {
    if (reinterpret_cast<std::uintptr_t>(first) % sizeof(Vector<T, lanes>) != 0) {
      Vector<T, lanes> vector;
      // Volatile, so that the compiler cannot merge both ways into this one.
      for (unsigned i = 0; i < lanes; ++i) vector.lane[i] = static_cast<const volatile T*>(first)[i];
      return vector;
    }
  }
  return load_aligned<T, lanes>(first, 0);
}

template <class T, unsigned lanes>
LOCKSTEP_HOST_DEVICE void store_aligned(void* data, std::uint64_t index, const Vector<T, lanes>& vector) {
  T* const first = static_cast<T*>(data) + index;
#ifdef __CUDA_ARCH__
  // nvcc splits a plain store, to share its last lane with the store of a piece's head and tail.
  if constexpr (lanes > 1) {
    using Raw = std::conditional_t<sizeof vector == 16, uint4,
                                   std::conditional_t<sizeof vector == 8, uint2, unsigned>>;
    __stwb(reinterpret_cast<Raw*>(first), same_bits<Raw>(vector));
  } else
#endif
  {
    *reinterpret_cast<Vector<T, lanes>*>(first) = vector;
  }
}

LOCKSTEP_HOST_DEVICE void atomic_add(std::uint64_t* word, std::uint64_t amount) {
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(word), amount);
#else
  *word += amount;
#endif
}

/// Returns what the word held before.
LOCKSTEP_HOST_DEVICE std::uint64_t atomic_min(std::uint64_t* word, std::uint64_t value) {
#ifdef __CUDA_ARCH__
  return atomicMin(reinterpret_cast<unsigned long long*>(word), value);
#else
  const std::uint64_t before = *word;
  if (value < before) *word = value;
  return before;
#endif
}

LOCKSTEP_HOST_DEVICE unsigned piece_of(const Work& work, std::uint64_t tile) {
  unsigned low = 0;
  for (unsigned high = work.piece_count - 1; low < high;) {
    const unsigned middle = (low + high) / 2;
    if (tile < work.pieces[middle].tiles_so_far) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// Calls `body.at<lanes>(piece, index)` for this thread's vectors, at which the output is aligned, and
/// `body.at<1>` for its share of the elements before a piece's first vector and after its last.
template <class Out, class In, class Body>
LOCKSTEP_HOST_DEVICE void walk(const Work& work, Thread thread, Body& body) {
  constexpr unsigned lanes = vector_bytes / (sizeof(Out) > sizeof(In) ? sizeof(Out) : sizeof(In));
  const std::uint64_t tiles = work.pieces[work.piece_count - 1].tiles_so_far;
  for (std::uint64_t tile = thread.block; tile < tiles; tile += work.blocks) {
    const unsigned number = piece_of(work, tile);
    const Piece piece = work.pieces[number];
    const std::uint64_t own_tile = tile - (number == 0 ? 0 : work.pieces[number - 1].tiles_so_far);
    const std::uint64_t to_boundary = (0 - reinterpret_cast<std::uintptr_t>(piece.out)) / sizeof(Out) % lanes;
    const std::uint64_t head = to_boundary < piece.count ? to_boundary : piece.count;
    const std::uint64_t vectors = (piece.count - head) / lanes;
    for (unsigned step = 0; step < tile_vectors; step += block_threads) {
      const std::uint64_t vector = own_tile * tile_vectors + step + thread.index;
      if (vector < vectors) body.template at<lanes>(piece, head + vector * lanes);
    }
    if (own_tile == 0 && thread.index < piece.count - vectors * lanes) {
      body.template at<1>(piece, thread.index < head ? thread.index : thread.index + vectors * lanes);
    }
  }
}

}  // namespace lockstep::device
