#include "elements.hpp"

#include <gloo/math.h>

#include <algorithm>
#include <array>

namespace lockstep::plugins::gloo_plugin {
namespace {

using Row = std::array<Kernel, LOCKSTEP_MAX + 1>;

template <class T>
constexpr Row row = {gloo::sum<T>, gloo::product<T>, gloo::min<T>, gloo::max<T>};

constexpr std::array<Row, LOCKSTEP_FLOAT64 + 1> kernels = {
    row<std::int8_t>,   row<std::uint8_t>,    row<std::int16_t>, row<std::uint16_t>,
    row<std::int32_t>,  row<std::uint32_t>,   row<std::int64_t>, row<std::uint64_t>,
    row<gloo::float16>, Row{} /* bfloat16 */, row<float>,        row<double>};

/// gloo_float16_assignment: Gloo's arithmetic, stored as bits, since assigning a float16 can do nothing.
template <int op>
void combine_halves(void* out, const void* a, const void* b, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const float x = gloo::cpu_half2float(static_cast<const gloo::float16*>(a)[i]);
    const float y = gloo::cpu_half2float(static_cast<const gloo::float16*>(b)[i]);
    const std::array results = {x + y, x * y, std::min(x, y), std::max(x, y)};
    static_cast<gloo::float16*>(out)[i].x = gloo::cpu_float2half_rn(results[op]).x;
  }
}

constexpr Row repaired_halves = {combine_halves<LOCKSTEP_SUM>, combine_halves<LOCKSTEP_PRODUCT>,
                                 combine_halves<LOCKSTEP_MIN>, combine_halves<LOCKSTEP_MAX>};

}  // namespace

Kernel kernel_of(const lockstep_call& call) {
  const auto type = static_cast<std::size_t>(call.type);
  const auto op = static_cast<std::size_t>(call.op);
  if (type >= kernels.size() || op >= Row().size()) return nullptr;
  return type == LOCKSTEP_FLOAT16 && call.unrepaired == 0 ? repaired_halves[op] : kernels[type][op];
}

}  // namespace lockstep::plugins::gloo_plugin
