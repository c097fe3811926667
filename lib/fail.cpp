#include "lib/fail.hpp"

#include <cerrno>
#include <system_error>

#include "lib/text.hpp"

namespace lockstep {

void throw_error(ErrorCode code, int peer, fmt::string_view format, fmt::format_args args) {
  // Messages quote files and paths, and end up on terminals.
  throw Error(code, printable(fmt::vformat(format, args)), peer);
}

std::string errno_text(int number) { return std::generic_category().message(number); }

void fail_system(std::string_view action) {
  fail(ErrorCode::aborted, "cannot {}: {}", action, errno_text(errno));
}

}  // namespace lockstep
