#include "cli/support/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/support/print.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

constexpr Seconds terminal_interval{0.1};
constexpr Seconds log_interval{5};

}  // namespace

Progress::Progress() : terminal_(isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb") {}

void Progress::show(std::string_view text) {
  const bool due = Clock::now() - last_shown_ >= (terminal_ ? terminal_interval : log_interval);
  if (!due && (!terminal_ || drawn_)) return;
  last_shown_ = Clock::now();
  const auto seconds = static_cast<int>(seconds_since(start_));
  const std::string line = fmt::format("[{}:{:02}] {}", seconds / 60, seconds % 60, printable(text));
  if (terminal_) {
    // A line that wrapped could not be redrawn, so the terminal's wrapping is off while it is written.
    fmt::print(stderr, "\r\033[?7l{}\033[K\033[?7h", line);
    drawn_ = true;
  } else {
    print_line(line, stderr);
  }
}

void Progress::print(std::string_view line) {
  clear();
  print_line(line);
}

void Progress::warn(std::string_view line) {
  clear();
  print_warning(line);
}

void Progress::clear() {
  if (drawn_) std::fputs("\r\033[K", stderr);
  drawn_ = false;
}

}  // namespace lockstep::cli
