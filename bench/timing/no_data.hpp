#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>

namespace lockstep::bench {

/// What a benchmark must say if its figures are of no communication at all.
inline std::optional<std::string> no_data_notice(int ranks, bool has_bytes, const std::string& methods) {
  if (ranks > 1 && has_bytes) return std::nullopt;
  return fmt::format("{} ONLY: {}; no data crossed between ranks", ranks == 1 ? "ONE RANK" : "EMPTY CALLS",
                     methods);
}

}  // namespace lockstep::bench
