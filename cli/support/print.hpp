// All that a command prints goes through these, since any line may hold a user's or a vendor's text.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

#include "lib/text.hpp"

namespace lockstep::cli {

/// Spells out the control characters, so that the terminal does not obey them. Throws if it cannot write.
inline void print_line(std::string_view line, std::FILE* stream = stdout) {
  fmt::print(stream, "{}\n", printable(line));
}

inline void print_warning(std::string_view line) { print_line(line, stderr); }

/// On standard error, after the program's name. A failed write is ignored.
inline void print_error(std::string_view message) {
  std::fprintf(stderr, "lockstep: %s\n", printable(message).c_str());
}

}  // namespace lockstep::cli
