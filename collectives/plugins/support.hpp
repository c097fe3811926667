// What our plug-ins share.
#pragma once

#include <cstdio>
#include <string>

#include <lockstep/plugin.h>

namespace lockstep::plugins {

inline lockstep_status report(lockstep_error* error, lockstep_status status, const std::string& message) {
  std::snprintf(error->message, sizeof error->message, "%s", message.c_str());
  return status;
}

/// Whether `block` is the one that begins `elements` into `whole`.
inline bool lies_at(const void* block, const void* whole, std::size_t elements, const lockstep_call& call) {
  return block != nullptr && whole != nullptr &&
         block == static_cast<const char*>(whole) + elements * call.element_size;
}

}  // namespace lockstep::plugins
