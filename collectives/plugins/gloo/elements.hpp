// Gloo's templates, chosen at run time.
#pragma once

#include <cstdint>

#include "support.hpp"

namespace lockstep::plugins::gloo_plugin {

/// out = a op b, as Gloo writes it.
using Kernel = void (*)(void* out, const void* a, const void* b, std::size_t count);

/// Gloo's own reduction for the call's type and op, or ours where that is wrong. Null if Gloo has none.
Kernel kernel_of(const lockstep_call& call);

/// Calls `action` with an unsigned integer as wide as the call's elements. Outside its kernels Gloo uses only
/// a type's size, so four instances of each algorithm serve every type.
template <class Action>
auto with_width(const lockstep_call& call, const Action& action) {
  if (call.element_size == 1) return action(std::uint8_t{});
  if (call.element_size == 2) return action(std::uint16_t{});
  if (call.element_size == 4) return action(std::uint32_t{});
  return action(std::uint64_t{});
}

}  // namespace lockstep::plugins::gloo_plugin
