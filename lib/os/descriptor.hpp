// File descriptors: owning, writing, and waiting on them.
#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "lib/deadline.hpp"

namespace lockstep {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Both ends block, and close on exec.
struct Pipe {
  static Pipe open();
  Descriptor reader;
  Descriptor writer;
};

/// Waits for at most `span`, less if a signal arrives. True when some descriptor is ready.
bool poll_for(std::span<pollfd> descriptors, Seconds span);
/// False when the deadline passes first.
bool wait_until_ready(int fd, short events, const Deadline& deadline);

/// For files and pipes. On false, errno says why.
bool write_fully(int fd, std::string_view bytes);
/// Nothing if the file cannot be opened. For small files, such as those under /proc.
std::optional<std::string> read_small_file(const std::string& path);

}  // namespace lockstep
