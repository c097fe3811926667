#include "lib/os/descriptor.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <random>
#include <set>

#include "lib/fail.hpp"

namespace lockstep {
namespace {

/// The descriptors that a forked child must not hold. No fork happens while the mutex is locked.
struct ClosedOnFork {
  ClosedOnFork() {
    pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); }, [] { all().drop_in_child(); });
  }

  /// Never destroyed, since objects with static storage may hold descriptors.
  static ClosedOnFork& all() {
    static ClosedOnFork& closed = *new ClosedOnFork;
    return closed;
  }

  // The numbers stay taken, because the child's copies of their owners will close them.
  void drop_in_child() {
    const Descriptor nothing(numbers.empty() ? -1 : open("/dev/null", O_RDWR | O_CLOEXEC));
    for (const int fd : numbers) dup3(nothing.get(), fd, O_CLOEXEC);
    numbers.clear();
    mutex.unlock();
  }

  std::mutex mutex;
  std::set<int> numbers;
};

}  // namespace

Descriptor::Descriptor(int fd) : fd_(fd) {
  if (fd < 0 || fd > STDERR_FILENO) return;
  fd_ = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
}

Descriptor Descriptor::closed_on_fork(FunctionRef<int()> open) {
  ClosedOnFork& closed = ClosedOnFork::all();
  const std::scoped_lock lock(closed.mutex);
  Descriptor descriptor(open());
  if (descriptor) descriptor.closes_on_fork_ = closed.numbers.insert(descriptor.fd_).second;
  return descriptor;
}

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  const int saved = errno;
  std::unique_lock<std::mutex> lock;
  if (closes_on_fork_) {
    lock = std::unique_lock(ClosedOnFork::all().mutex);
    ClosedOnFork::all().numbers.erase(fd_);
  }
  close(fd_);
  errno = saved;
}

void fill_standard_streams() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) fail_system("open /dev/null");
  }
}

Pipe Pipe::open() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("open a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool poll_for(std::span<pollfd> descriptors, Seconds span) {
  for (const Deadline deadline(span);;) {
    const timespec timeout{0, std::chrono::ceil<std::chrono::nanoseconds>(deadline.nap()).count()};
    const int ready = ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
    if (ready < 0 && errno != EINTR) fail_system("wait on descriptors");
    if (ready != 0 || deadline.passed()) return ready > 0;
  }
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

void replace_file(const std::string& path, std::string_view bytes) {
  const std::string partial = fmt::format("{}.{:08x}.partial", path, std::random_device()());
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file && write_fully(file.get(), bytes) && fsync(file.get()) == 0 &&
      std::rename(partial.c_str(), path.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  if (file) unlink(partial.c_str());
  fail(ErrorCode::aborted, "cannot write '{}': {}", path, errno_text(cause));
}

}  // namespace lockstep
