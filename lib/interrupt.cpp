#include "lib/interrupt.hpp"

#include <atomic>

namespace lockstep {
namespace {

std::atomic<bool (*)() noexcept> interrupt_check = nullptr;

}  // namespace

void set_interrupt_check(bool (*check)() noexcept) noexcept { interrupt_check = check; }

bool has_interrupt_check() noexcept { return interrupt_check != nullptr; }

void throw_if_interrupted() {
  const auto check = interrupt_check.load();
  if (check != nullptr && check()) throw Error(ErrorCode::aborted, "the wait was interrupted");
}

}  // namespace lockstep
