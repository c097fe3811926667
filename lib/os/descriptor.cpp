#include "lib/os/descriptor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "lib/fail.hpp"

namespace lockstep {

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  const int saved = errno;
  close(fd_);
  errno = saved;
}

Pipe Pipe::open() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("open a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool poll_for(std::span<pollfd> descriptors, Seconds span) {
  const auto nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(span).count();
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  const int ready = ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
  if (ready < 0 && errno != EINTR) fail_system("wait on descriptors");
  return ready > 0;
}

bool wait_until_ready(int fd, short events, const Deadline& deadline) {
  pollfd entry{fd, events, 0};
  while (!poll_for({&entry, 1}, deadline.left())) {
    if (deadline.passed()) return false;
  }
  return true;
}

bool write_fully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

std::optional<std::string> read_small_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  constexpr std::size_t limit = std::size_t{16} << 20;
  std::string text;
  std::array<char, 4096> block{};
  while (text.size() < limit) {
    const ssize_t got = read(file.get(), block.data(), block.size());
    if (got == 0) return text;
    if (got < 0 && errno != EINTR) return std::nullopt;
    if (got > 0) text.append(block.data(), static_cast<std::size_t>(got));
  }
  errno = EFBIG;
  return std::nullopt;
}

}  // namespace lockstep
