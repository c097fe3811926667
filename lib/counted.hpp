#pragma once

#include <fmt/core.h>

#include <concepts>
#include <string>
#include <string_view>

namespace lockstep {

/// "1 rank", "2 ranks", "3 launches".
std::string counted(std::integral auto count, std::string_view noun) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}{}", count, noun, noun.ends_with('s') || noun.ends_with("nch") ? "es" : "s");
}

}  // namespace lockstep
