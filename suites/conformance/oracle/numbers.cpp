#include "suites/conformance/oracle/numbers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

namespace lockstep::conformance {
namespace {

int precision_of(DataType type) {
  using enum DataType;
  constexpr std::pair<DataType, int> precisions[] = {{float8_e5m2, 3}, {float8_e4m3, 4}, {bfloat16, 8},
                                                     {float16, 11},    {float32, 24},    {float64, 53}};
  for (const auto& [format, bits] : precisions) {
    if (format == type) return bits;
  }
  return 0;
}

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<Bits>(exponent + 1023) << 52); }

}  // namespace

Numbers::Numbers(DataType data_type)
    : type(data_type),
      width(static_cast<int>(8 * size_of(type))),
      mask(~Bits{0} >> (64 - width)),
      sign(Bits{1} << (width - 1)),
      precision(precision_of(type)) {
  if (precision == 0) return;
  const int bias = (1 << (width - precision - 1)) - 1;
  min_exponent = 1 - bias;
  max_exponent = has_infinity() ? bias : bias + 1;
  top = has_infinity() ? sign - (Bits{1} << (precision - 1)) - 1 : sign - 2;
  largest = decode(top);
  tiny = decode(1);
  normal = std::ldexp(1.0L, min_exponent);
  unit = std::ldexp(1.0L, -precision);
}

const Numbers& Numbers::of(DataType type) {
  static const std::vector<Numbers> all(all_data_types.begin(), all_data_types.end());
  return all[static_cast<std::size_t>(type)];
}

Real Numbers::decode(Bits bits) const {
  if (width == 64) return std::bit_cast<double>(bits);
  if (width == 32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (is_nan(bits)) return NAN;
  const Bits magnitude = bits & ~sign;
  // Subnormals share the first binade's spacing, and lack only the hidden bit.
  const auto binade = static_cast<int>(std::max<Bits>(magnitude >> (precision - 1), 1) - 1);
  const auto steps = static_cast<int>(magnitude - (static_cast<Bits>(binade) << (precision - 1)));
  const double value =
      magnitude > top ? INFINITY : steps * power_of_two(binade + min_exponent - precision + 1);
  return std::bit_cast<double>(std::bit_cast<Bits>(value) | (bits & sign) << (64 - width));
}

Bits Numbers::encode(Real value) const {
  if (std::isnan(value)) return nan();
  if (width == 64) return std::bit_cast<Bits>(static_cast<double>(value));
  if (width == 32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  const auto near = static_cast<double>(value);
  const Bits negative = std::bit_cast<Bits>(near) >> (64 - width) & sign;
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<Bits>(std::abs(near)) >> 52) - 1023, min_exponent);
  if (exponent > max_exponent) return negative | (top + 1);
  const auto steps = static_cast<Bits>(std::rint(std::abs(near) * power_of_two(precision - 1 - exponent)));
  return negative |
         std::min((static_cast<Bits>(exponent - min_exponent) << (precision - 1)) + steps, top + 1);
}

Bits Numbers::nan() const { return has_infinity() ? (top + 1) | Bits{1} << (precision - 2) : top + 1; }

Real Numbers::lowest_bit(Bits bits) const {
  const Bits magnitude = bits & ~sign;
  const bool only_hidden_bit = (magnitude & ((Bits{1} << (precision - 1)) - 1)) == 0;
  return decode(magnitude) - (only_hidden_bit ? 0 : decode(magnitude & (magnitude - 1)));
}

std::string Numbers::text(Bits bits) const {
  if (precision == 0) {
    return is_signed_integer(type) ? std::to_string(static_cast<std::int64_t>(integer(bits)))
                                   : std::to_string(bits);
  }
  const auto value = static_cast<double>(decode(bits));
  const std::string digits =
      width == 64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
  return fmt::format("{} (0x{:0{}x})", digits, bits, width / 4);
}

}  // namespace lockstep::conformance
