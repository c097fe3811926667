// What one thread does to move tensors into a bucket, or out of one.
#pragma once

#include <type_traits>

#include "lib/device/grid/walk.hpp"
#include "lib/kernels/narrow_float.hpp"

namespace lockstep::device {

template <class Word>
struct Copy {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    Copy body;
    walk<Word, Word>(work, thread, body);
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) const {
    store_aligned(piece.out, index, load<Word, lanes>(piece.in, index));
  }
};

/// float32 or float64, with the interface of a FloatFormat.
template <class T>
struct NativeFormat {
  using Bits = T;
  LOCKSTEP_HOST_DEVICE static T narrow(T value) { return value; }
  LOCKSTEP_HOST_DEVICE static T widen(T value) { return value; }
};

/// As the CPU's compression does, it scales at full width and reaches a narrow type by way of float32.
template <class OutFormat, class InFormat>
struct Convert {
  using Out = typename OutFormat::Bits;
  using In = typename InFormat::Bits;
  using Real = std::conditional_t<sizeof(Out) == 8 || sizeof(In) == 8, double, float>;
  using Last = std::conditional_t<sizeof(Out) == 8, double, float>;

  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    Convert body{static_cast<Real>(work.factor)};
    walk<Out, In>(work, thread, body);
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) const {
    const auto in = load<In, lanes>(piece.in, index);
    Vector<Out, lanes> out;
    for (unsigned i = 0; i < lanes; ++i) {
      out.lane[i] = OutFormat::narrow(static_cast<Last>(factor * InFormat::widen(in.lane[i])));
    }
    store_aligned(piece.out, index, out);
  }

  Real factor;
};

}  // namespace lockstep::device
