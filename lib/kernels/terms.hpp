// What accumulation does to one element. The CPU's loops and the GPU's are both built on it, and neither may
// fuse a multiplication with an addition.
#pragma once

#include "lib/kernels/host_device.hpp"
#include "lib/kernels/training.hpp"

namespace lockstep {

LOCKSTEP_HOST_DEVICE float first_term(float weight, float value) { return weight * value; }
LOCKSTEP_HOST_DEVICE float add_term(float sum, float weight, float value) { return sum + weight * value; }

struct FixedTerm {
  std::int64_t units;
  /// All ones if the term is not below the bound. It then has no units.
  std::int64_t rejected;
};

LOCKSTEP_HOST_DEVICE FixedTerm fixed_term(double weight, float value, double bound) {
  // Adding a number whose last place is one unit makes the hardware round; AVX2 has no such conversion.
  constexpr double anchor = 0x1.8p52 * fixed_point_unit;
  const double term = weight * value;
  const auto magnitude = same_bits<double>(same_bits<std::int64_t>(term) & INT64_MAX);
  const std::int64_t fits = magnitude < bound ? -1 : 0;
  return {(same_bits<std::int64_t>(term + anchor) & fits) - (same_bits<std::int64_t>(anchor) & fits), ~fits};
}

LOCKSTEP_HOST_DEVICE float float_of_fixed(std::int64_t units) {
  return static_cast<float>(units) * static_cast<float>(fixed_point_unit);
}

/// Exact.
LOCKSTEP_HOST_DEVICE double square_of(float value) { return static_cast<double>(value) * value; }

}  // namespace lockstep
