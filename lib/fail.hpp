// Throwing an Error with a formatted message.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include <lockstep/error.hpp>

namespace lockstep {

[[noreturn]] void throw_error(ErrorCode code, int peer, fmt::string_view format, fmt::format_args args);

template <class Format>
fmt::string_view text_of_format(const Format& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, -1, text_of_format(format), fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void blame(int peer, ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, peer, text_of_format(format), fmt::make_format_args(args...));
}

/// Bad input. Commands exit 2 on it.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorCode::invalid_argument, -1, text_of_format(format), fmt::make_format_args(args...));
}

/// Throws `aborted` with "cannot <action>: <what errno says>".
[[noreturn]] void fail_system(std::string_view action);

std::string errno_text(int number);

}  // namespace lockstep
