// The library's side of set_interrupt_check().
#pragma once

#include <lockstep/interrupt.hpp>

namespace lockstep {

[[nodiscard]] bool has_interrupt_check() noexcept;
/// For a loop that waits.
void throw_if_interrupted();

}  // namespace lockstep
