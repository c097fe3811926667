#include "launch/process/line_pipe.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "launch/process/environment.hpp"

namespace lockstep::launch {
namespace {

/// Passes bytes on unchanged, and has the size of our own terminal.
std::optional<Pipe> open_terminal() {
  Descriptor reader(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::array<char, 64> name{};
  if (!reader || unlockpt(reader.get()) != 0 || ptsname_r(reader.get(), name.data(), name.size()) != 0)
    return {};
  Descriptor writer(open(name.data(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
  termios settings{};
  if (!writer || tcgetattr(writer.get(), &settings) != 0) return {};
  cfmakeraw(&settings);
  tcsetattr(writer.get(), TCSANOW, &settings);
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) ioctl(writer.get(), TIOCSWINSZ, &size);
  return Pipe{std::move(reader), std::move(writer)};
}

Pipe open_pipe(bool terminal) {
  std::optional<Pipe> pipe = terminal ? open_terminal() : std::nullopt;
  if (!pipe) pipe = Pipe::open();
  fcntl(pipe->reader.get(), F_SETFL, O_NONBLOCK);
  return std::move(*pipe);
}

}  // namespace

void LineSplitter::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    if (bytes.front() == '\n') {
      bytes.remove_prefix(1);
      emit(true);
    } else if (line_.size() == longest_) {
      emit(false);
    } else {
      const std::string_view room = bytes.substr(0, longest_ - line_.size());
      const std::string_view piece = room.substr(0, room.find('\n'));
      line_ += piece;
      bytes.remove_prefix(piece.size());
    }
  }
}

void LineSplitter::finish() {
  if (!line_.empty()) emit(false);
}

void LineSplitter::emit(bool whole) {
  sink_(line_, whole);
  line_.clear();
}

LinePipe::LinePipe(LineSplitter lines, bool terminal)
    : pipe_(open_pipe(terminal)), lines_(std::move(lines)) {}

void LinePipe::join_ends() {
  const Descriptor both(open(path_of(writer()).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (both && dup3(both.get(), writer(), O_CLOEXEC) >= 0) pipe_.reader = std::exchange(pipe_.writer, {});
}

bool LinePipe::read_some() {
  std::array<char, std::size_t{64} << 10> block;
  const ssize_t got = read(pipe_.reader.get(), block.data(), block.size());
  if (got > 0) lines_.feed({block.data(), static_cast<std::size_t>(got)});
  // With no writer left it would poll as ready for ever. A terminal says so with EIO.
  if (got == 0 || (got < 0 && errno == EIO)) pipe_.reader = {};
  return got > 0;
}

void LinePipe::drain() {
  // No pipe holds more. The bound is for a writer that is not ours to end.
  constexpr int most_blocks = 256;
  for (int blocks = 0; blocks < most_blocks && read_some(); ++blocks) {
  }
}

void LinePipe::finish() {
  drain();
  lines_.finish();
}

}  // namespace lockstep::launch
