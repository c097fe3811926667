#include "elements.hpp"

#include <gloo/math.h>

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

}  // namespace

Kernel kernel_of(const lockstep_call& call) {
  const auto type = static_cast<std::size_t>(call.type);
  const auto op = static_cast<std::size_t>(call.op);
  return type < kernels.size() && op < Row().size() ? kernels[type][op] : nullptr;
}

}  // namespace lockstep::plugins::gloo_plugin
