#pragma once

#include <cstdint>

namespace lockstep {

/// The bitwise ops take integers only.
enum class Op : std::uint8_t { sum, product, min, max, average, bit_and, bit_or, bit_xor };

/// The type that float32 and float64 values travel as. Lossy.
enum class Compression : std::uint8_t { none, float16, bfloat16 };

/// How values are combined: postscale * op(prescale * each rank's input). Scaling takes floats only.
struct Reduction {
  constexpr Reduction(Op operation = Op::sum) noexcept : op(operation) {}

  [[nodiscard]] constexpr Reduction scaled(double before, double after = 1) const noexcept {
    Reduction result = *this;
    result.prescale = before;
    result.postscale = after;
    return result;
  }

  [[nodiscard]] constexpr Reduction compressed(Compression wire) const noexcept {
    Reduction result = *this;
    result.compression = wire;
    return result;
  }

  Op op;
  Compression compression = Compression::none;
  double prescale = 1;
  double postscale = 1;
};

}  // namespace lockstep
