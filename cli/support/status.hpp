// The program's exit statuses.
#pragma once

#include <lockstep/error.hpp>

#include "launch/job.hpp"

namespace lockstep::cli {

enum class Status : std::uint8_t {
  ok = 0,
  /// Something failed, timed out, regressed or could not be judged.
  failed = 1,
  bad_input = 2,
  /// The method is unavailable here. Test drivers read it as "skipped".
  unavailable = 77,
};

constexpr Status status_of(ErrorCode code) {
  if (code == ErrorCode::invalid_argument) return Status::bad_input;
  return code == ErrorCode::unsupported ? Status::unavailable : Status::failed;
}

/// For a job of our own workers, whose exit statuses are these too.
inline Status status_of(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::finished) return Status::ok;
  if (outcome.kind == Outcome::Kind::unavailable) return Status::unavailable;
  const bool refused =
      outcome.kind == Outcome::Kind::failed && outcome.status == static_cast<int>(Status::bad_input);
  return refused ? Status::bad_input : Status::failed;
}

}  // namespace lockstep::cli
