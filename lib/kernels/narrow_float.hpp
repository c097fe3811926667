// One narrow float to and from float32. Without branches, so that loops over these vectorise.
#pragma once

#include <cstdint>

#include "lib/kernels/host_device.hpp"

namespace lockstep {

/// A binary float format. One without infinities (e4m3) keeps only its top code for NaN.
template <class Storage, int exponent_bits, int mantissa_bits, bool has_infinity>
struct FloatFormat {
  using Bits = Storage;

  /// Rounds to nearest, ties to even. Overflow gives infinity, or NaN where there is none.
  LOCKSTEP_HOST_DEVICE static constexpr Bits narrow(float value) {
    const auto bits = same_bits<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffffU;
    const std::uint32_t odd = (magnitude >> shift) & 1U;
    std::uint32_t code = (magnitude - rebias + (1U << (shift - 1)) - 1U + odd) >> shift;
    if constexpr (rebias != 0) {
      // Adding a number whose last place is our smallest subnormal makes the hardware round.
      const float shifted = same_bits<float>(magnitude) + same_bits<float>(subnormal_anchor);
      code = magnitude < rebias + (1U << 23) ? same_bits<std::uint32_t>(shifted) - subnormal_anchor : code;
    }
    code = code > overflow ? overflow : code;
    code = magnitude > 0x7f800000U ? nan : code;
    return static_cast<Bits>(code | (bits >> 31 << sign_position));
  }

  LOCKSTEP_HOST_DEVICE static constexpr float widen(Bits narrow_bits) {
    const std::uint32_t code = narrow_bits & nan;
    std::uint32_t bits = (code << shift) + rebias;
    if constexpr (rebias != 0) {
      const float subnormal = same_bits<float>(subnormal_anchor + code) - same_bits<float>(subnormal_anchor);
      bits = code < (1U << mantissa_bits) ? same_bits<std::uint32_t>(subnormal) : bits;
      bits = code >= overflow ? bits | 0x7f800000U : bits;
    }
    return same_bits<float>(bits | (std::uint32_t{narrow_bits} >> sign_position << 31));
  }

 private:
  static constexpr int sign_position = exponent_bits + mantissa_bits;
  static constexpr int shift = 23 - mantissa_bits;
  static constexpr std::uint32_t rebias = (128U - (1U << (exponent_bits - 1))) << 23;
  static constexpr std::uint32_t subnormal_anchor = rebias + ((shift + 1U) << 23);
  static constexpr std::uint32_t nan = (1U << sign_position) - 1;
  static constexpr std::uint32_t overflow = has_infinity ? ((1U << exponent_bits) - 1) << mantissa_bits : nan;
};

using Float16Format = FloatFormat<std::uint16_t, 5, 10, true>;
using BFloat16Format = FloatFormat<std::uint16_t, 8, 7, true>;
using Float8E4M3Format = FloatFormat<std::uint8_t, 4, 3, false>;
using Float8E5M2Format = FloatFormat<std::uint8_t, 5, 2, true>;

}  // namespace lockstep
