#pragma once

#include <string_view>

#include "lib/deadline.hpp"

namespace lockstep::cli {

/// Says on standard error what a command is doing: one line that is redrawn on a terminal, and a plain line
/// every few seconds in a log.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// Cheap enough to call at every step. The time since the start is put in front.
  void show(std::string_view text);
  /// Prints a line that stays, on standard output.
  void print(std::string_view line);
  /// The same on standard error.
  void warn(std::string_view line);
  /// Takes the line off the terminal until the next show().
  void clear();

 private:
  bool terminal_;
  bool drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

}  // namespace lockstep::cli
