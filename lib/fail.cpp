#include "lib/fail.hpp"

#include <cerrno>
#include <system_error>

namespace lockstep {

void throw_error(ErrorCode code, int peer, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args), peer);
}

std::string errno_text(int number) { return std::generic_category().message(number); }

void fail_system(std::string_view action) {
  fail(ErrorCode::aborted, "cannot {}: {}", action, errno_text(errno));
}

}  // namespace lockstep
