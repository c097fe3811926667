// NCCL's rules where they differ from ours. An integer average wraps before it divides. A float average
// multiplies each term by a rounded 1/n. min and max pass over a NaN. 8-bit floats saturate.

#include <cmath>
#include <cstring>

#include "lib/kernels/narrow_float.hpp"
#include "tests/double/nccl/operation.hpp"

namespace lockstep::doubles {
namespace {

template <class Integer>
void combine_integers(const Operation& call, std::span<const Incoming> terms, std::byte* out) {
  auto* result = reinterpret_cast<Integer*>(out);
  std::memcpy(out, terms.front().bytes.data(), terms.front().bytes.size());
  for (const Incoming& term : terms.subspan(1)) {
    const auto* values = reinterpret_cast<const Integer*>(term.bytes.data());
    for (std::size_t i = 0; i < call.count; ++i) {
      const Integer a = result[i];
      const Integer b = values[i];
      result[i] = call.op == ncclMin   ? (b < a ? b : a)
                  : call.op == ncclMax ? (b > a ? b : a)
                  : call.op == ncclProd
                      ? static_cast<Integer>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b))
                      : static_cast<Integer>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
    }
  }
  for (std::size_t i = 0; call.op == ncclAvg && i < call.count; ++i)
    result[i] /= static_cast<Integer>(terms.size());
}

template <class Real>
struct Plain {
  using Bits = Real;
  static Real widen(Real value) { return value; }
  static Real narrow(Real value) { return value; }
};

template <class Format, int largest>
struct Saturating : Format {
  static typename Format::Bits narrow(float value) {
    return Format::narrow(value > largest ? largest : value < -largest ? -largest : value);
  }
};

template <class Format>
void combine_floats(const Operation& call, std::span<const Incoming> terms, std::byte* out) {
  using Bits = typename Format::Bits;
  using Real = decltype(Format::widen(Bits{}));
  Bits factor = Format::narrow(static_cast<Real>(1.0 / static_cast<double>(terms.size())));
  if (call.scale) std::memcpy(&factor, &*call.scale, sizeof factor);
  const bool scales = call.scale || call.op == ncclAvg;
  auto* result = reinterpret_cast<Bits*>(out);
  for (const Incoming& term : terms) {
    const auto* values = reinterpret_cast<const Bits*>(term.bytes.data());
    const bool is_first = &term == terms.data();
    for (std::size_t i = 0; i < call.count; ++i) {
      const Bits next = scales ? Format::narrow(Format::widen(values[i]) * Format::widen(factor)) : values[i];
      if (is_first) {
        result[i] = next;
        continue;
      }
      const Real a = Format::widen(result[i]);
      const Real b = Format::widen(next);
      result[i] = Format::narrow(call.op == ncclMin    ? std::fmin(a, b)
                                 : call.op == ncclMax  ? std::fmax(a, b)
                                 : call.op == ncclProd ? a * b
                                                       : a + b);
    }
  }
}

}  // namespace

void combine(const Operation& operation, std::span<const Incoming> terms, std::byte* out) {
  // In the order of ncclDataType_t.
  constexpr decltype(&combine) by_type[] = {combine_integers<std::int8_t>,
                                            combine_integers<std::uint8_t>,
                                            combine_integers<std::int32_t>,
                                            combine_integers<std::uint32_t>,
                                            combine_integers<std::int64_t>,
                                            combine_integers<std::uint64_t>,
                                            combine_floats<Float16Format>,
                                            combine_floats<Plain<float>>,
                                            combine_floats<Plain<double>>,
                                            combine_floats<BFloat16Format>,
                                            combine_floats<Saturating<Float8E4M3Format, 448>>,
                                            combine_floats<Saturating<Float8E5M2Format, 57344>>};
  by_type[operation.type](operation, terms, out);
}

}  // namespace lockstep::doubles
