// Reading what other processes write, a line at a time.
#pragma once

#include <functional>

#include "lib/os/descriptor.hpp"

namespace lockstep::launch {

/// Cuts a stream of bytes into lines of a bounded length.
class LineSplitter {
 public:
  /// Gets a line without its end. `whole` is false for a piece of a longer one, or one that never ended.
  using Sink = std::function<void(std::string_view line, bool whole)>;

  LineSplitter(std::size_t longest, Sink sink) : longest_(longest), sink_(std::move(sink)) {}

  void feed(std::string_view bytes);
  /// Hands over what is left.
  void finish();

 private:
  void emit(bool whole);

  std::size_t longest_;
  Sink sink_;
  std::string line_;
};

/// A pipe whose lines come to us. We keep its writing end too, so that others can open it by path_of().
class LinePipe {
 public:
  /// With `terminal` it is a pseudo-terminal if one can be had, which makes C programs flush each line.
  explicit LinePipe(LineSplitter lines, bool terminal = false);

  [[nodiscard]] int writer() const { return pipe_.writer.get(); }
  [[nodiscard]] pollfd descriptor() const { return {pipe_.reader.get(), POLLIN, 0}; }
  /// Frees a descriptor, once the only process that will write has its copy of writer().
  void close_writer() { pipe_.writer = {}; }
  /// Frees one too, but leaves path_of() what writer() was as a way in.
  void join_ends();

  /// Takes one block without blocking. False if there was none.
  bool read_some();
  /// Takes all that has been written so far.
  void drain();
  /// The same once the writers have gone, so a last line needs no end.
  void finish();

 private:
  Pipe pipe_;
  LineSplitter lines_;
};

}  // namespace lockstep::launch
