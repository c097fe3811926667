// Each data type as plain arithmetic on its bits. Nothing here is shared with the kernels under test.
#pragma once

#include <cstring>
#include <string>

#include "lib/names.hpp"

namespace lockstep::conformance {

/// One element, in the low bits.
using Bits = std::uint64_t;
/// Wider than every type that is checked.
using Real = long double;
__extension__ using Wide = __int128;

/// One type's format, and the conversions between its bits and numbers.
class Numbers {
 public:
  explicit Numbers(DataType data_type);
  /// The same, worked out only once.
  static const Numbers& of(DataType type);

  DataType type;
  int width;
  Bits mask;
  Bits sign;

  // Floats only. The precision counts the hidden bit, and the exponents are those of normal values.
  int precision = 0;
  int min_exponent = 0;
  int max_exponent = 0;
  /// The bits of the largest finite value. The next are infinity's, or NaN's in a type without one.
  Bits top = 0;
  Real largest = 0;
  /// The smallest subnormal, and the smallest normal value.
  Real tiny = 0;
  Real normal = 0;
  /// The largest relative error of one rounding.
  Real unit = 0;

  [[nodiscard]] Real decode(Bits bits) const;
  /// Rounds to nearest, and ties to even.
  [[nodiscard]] Bits encode(Real value) const;
  [[nodiscard]] Real round(Real value) const { return decode(encode(value)); }
  [[nodiscard]] Bits nan() const;
  [[nodiscard]] bool has_infinity() const { return type != DataType::float8_e4m3; }
  [[nodiscard]] bool is_nan(Bits bits) const {
    return precision > 0 && (bits & ~sign) > top + (has_infinity() ? 1 : 0);
  }
  /// The value of the lowest bit that is set in a finite float's mantissa.
  [[nodiscard]] Real lowest_bit(Bits bits) const;
  /// Grows with a float's value, with -0 just below +0. For an integer, its bits.
  [[nodiscard]] std::int64_t order(Bits bits) const {
    const auto magnitude = static_cast<std::int64_t>(bits & ~sign);
    return precision == 0 ? static_cast<std::int64_t>(bits) : (bits & sign) != 0 ? -1 - magnitude : magnitude;
  }

  // Integers only.
  [[nodiscard]] Wide integer(Bits bits) const {
    return is_signed_integer(type) && (bits & sign) != 0 ? Wide{bits} - mask - 1 : Wide{bits};
  }
  [[nodiscard]] Wide least() const { return is_signed_integer(type) ? -Wide{sign} : 0; }
  [[nodiscard]] Wide most() const { return is_signed_integer(type) ? sign - 1 : mask; }

  /// "144", or "1.5 (0x3e00)".
  [[nodiscard]] std::string text(Bits bits) const;

  [[nodiscard]] Bits load(const std::byte* data, std::size_t index) const {
    return width == 8    ? load_as<std::uint8_t>(data, index)
           : width == 16 ? load_as<std::uint16_t>(data, index)
           : width == 32 ? load_as<std::uint32_t>(data, index)
                         : load_as<std::uint64_t>(data, index);
  }
  void store(std::byte* data, std::size_t index, Bits bits) const {
    if (width == 8) return store_as<std::uint8_t>(data, index, bits);
    if (width == 16) return store_as<std::uint16_t>(data, index, bits);
    if (width == 32) return store_as<std::uint32_t>(data, index, bits);
    store_as<std::uint64_t>(data, index, bits);
  }

 private:
  template <class Word>
  static Bits load_as(const std::byte* data, std::size_t index) {
    Word word;
    std::memcpy(&word, data + index * sizeof word, sizeof word);
    return word;
  }
  template <class Word>
  static void store_as(std::byte* data, std::size_t index, Bits bits) {
    const auto word = static_cast<Word>(bits);
    std::memcpy(data + index * sizeof word, &word, sizeof word);
  }
};

}  // namespace lockstep::conformance
