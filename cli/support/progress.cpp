#include "cli/support/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

constexpr Seconds terminal_interval{0.1};
constexpr Seconds log_interval{5};

/// A line that wrapped could not be redrawn.
std::size_t usable_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1U : 79U;
}

}  // namespace

Progress::Progress() : terminal_(isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb") {}

void Progress::show(std::string_view text) {
  text_ = printable(text);
  const bool due = Clock::now() - last_shown_ >= (terminal_ ? terminal_interval : log_interval);
  if (due || (terminal_ && !drawn_)) draw();
}

void Progress::draw() {
  last_shown_ = Clock::now();
  const auto seconds = static_cast<int>(seconds_since(start_));
  const std::string line = fmt::format("[{}:{:02}] {}", seconds / 60, seconds % 60, text_);
  if (terminal_) {
    fmt::print(stderr, "\r{}\033[K", line.substr(0, usable_columns()));
    drawn_ = true;
  } else {
    fmt::print(stderr, "{}\n", line);
  }
}

void Progress::print(std::string_view line) {
  clear();
  fmt::print("{}\n", printable(line));
}

void Progress::warn(std::string_view line) {
  clear();
  fmt::print(stderr, "{}\n", printable(line));
}

void Progress::clear() {
  if (drawn_) std::fputs("\r\033[K", stderr);
  drawn_ = false;
}

}  // namespace lockstep::cli
