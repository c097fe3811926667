#pragma once

#include <stdexcept>
#include <string>

#define LOCKSTEP_API __attribute__((visibility("default")))

namespace lockstep {

enum class ErrorCode {
  invalid_argument,  ///< The caller's arguments or settings are wrong.
  unsupported,       ///< The method cannot do this, or is not available here.
  mismatch,          ///< Ranks made different calls.
  timeout,           ///< A wait passed its deadline.
  peer_lost,         ///< A rank, or the store, has gone.
  aborted,           ///< Someone called abort(), or the system or a vendor's library failed.
};

/// The only exception that Lockstep throws, std::bad_alloc aside.
class LOCKSTEP_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, int peer = -1)
      : std::runtime_error(message), code_(code), peer_(peer) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  /// The rank that caused the error, or -1 when none is known.
  [[nodiscard]] int peer() const noexcept { return peer_; }

 private:
  ErrorCode code_;
  int peer_;
};

}  // namespace lockstep
