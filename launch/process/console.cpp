#include "launch/process/console.hpp"

#include <unistd.h>

#include <climits>

namespace lockstep::launch {

void Console::print(int fd, std::string_view label, std::string_view line) {
  const std::size_t bytes = label.size() + line.size() + 4;
  if (empty() || queue_.back().fd != fd || queue_.back().text.size() + bytes > PIPE_BUF)
    queue_.push_back({fd, {}});
  queue_.back().text.append("[").append(label).append("] ").append(line).append("\n");
  bytes_ += bytes;
}

void Console::write_some() {
  for (pollfd ready = descriptor(); !empty() && poll_for({&ready, 1}, Seconds(0)); ready = descriptor()) {
    Chunk& chunk = queue_.front();
    const std::string_view rest = std::string_view(chunk.text).substr(chunk.written);
    // A pipe that polls as writable takes this much without blocking.
    const ssize_t written = write(chunk.fd, rest.data(), std::min<std::size_t>(rest.size(), PIPE_BUF));
    if (written < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (written < 0 && chunk.fd == STDOUT_FILENO) trouble_ = errno;
    const std::size_t done = written < 0 ? rest.size() : static_cast<std::size_t>(written);
    chunk.written += done;
    bytes_ -= done;
    if (done == rest.size()) queue_.pop_front();
  }
}

}  // namespace lockstep::launch
