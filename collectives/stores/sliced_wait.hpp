// A wait for a key that something other than the key can end.
#pragma once

#include <lockstep/store.hpp>

#include "lib/deadline.hpp"
#include "lib/function_ref.hpp"
#include "lib/interrupt.hpp"

namespace lockstep {

/// As Store::wait(), in slices of up to a tenth of a second. After each it calls `between`, which may throw.
inline std::optional<std::string> wait_in_slices(Store& store, const std::string& key, Seconds timeout,
                                                 FunctionRef<void()> between) {
  const Deadline deadline(timeout);
  for (Seconds slice{0.002};; slice = std::min(2 * slice, Seconds(0.1))) {
    if (auto value = store.wait(key, std::min(slice, deadline.left()))) return value;
    between();
    if (deadline.passed()) return std::nullopt;
  }
}

/// For a key that another rank sets when it comes, which may be never.
inline std::optional<std::string> wait_interruptibly(Store& store, const std::string& key, Seconds timeout) {
  if (!has_interrupt_check()) return store.wait(key, timeout);
  return wait_in_slices(store, key, timeout, [] { throw_if_interrupted(); });
}

}  // namespace lockstep
