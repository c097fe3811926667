#pragma once

#include <deque>
#include <string>

#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

/// Our standard output and error, written only as fast as they are read, so that a stalled reader never
/// keeps the launcher from ending a job. One queue for both keeps lines whole where both go to one place.
class Console {
 public:
  void print(int fd, std::string_view label, std::string_view line);
  /// Writes what can be written without blocking.
  void write_some();

  [[nodiscard]] pollfd descriptor() const { return {empty() ? -1 : queue_.front().fd, POLLOUT, 0}; }
  [[nodiscard]] bool empty() const { return queue_.empty(); }
  /// Those who feed it should pause.
  [[nodiscard]] bool full() const { return bytes_ > (std::size_t{1} << 20); }
  /// Why standard output can no longer be written, as an errno; otherwise 0.
  [[nodiscard]] int trouble() const { return trouble_; }

 private:
  struct Chunk {
    int fd;
    std::string text;
    std::size_t written = 0;
  };
  std::deque<Chunk> queue_;
  std::size_t bytes_ = 0;
  int trouble_ = 0;
};

}  // namespace lockstep::launch
