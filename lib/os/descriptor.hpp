// Owning file descriptors and waiting on them, and reading and writing whole files.
#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "lib/deadline.hpp"
#include "lib/function_ref.hpp"

namespace lockstep {

/// Owns a file descriptor, and closes it.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes a new descriptor, or -1. One that got the number of a closed standard stream is given another, or
  /// else what the program prints would go into it.
  explicit Descriptor(int fd);
  /// The same for what `open` returns, which a forked child does not inherit: a peer learns of a death only
  /// when the last copy of a socket closes. `open` must not block.
  static Descriptor closed_on_fork(FunctionRef<int()> open);
  Descriptor(Descriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), closes_on_fork_(std::exchange(other.closes_on_fork_, false)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(closes_on_fork_, other.closes_on_fork_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
  bool closes_on_fork_ = false;
};

/// Opens /dev/null for each standard stream that is closed, so that no other library's file takes its number.
void fill_standard_streams();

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
/// Makes `path` hold `bytes`. A reader, or a crash, finds the whole old file or the whole new one.
void replace_file(const std::string& path, std::string_view bytes);

}  // namespace lockstep
