// Times the work on a CUDA stream with events, so that the host need not wait between its parts.
#pragma once

#include <vector>

#include "lib/device/stream.hpp"

namespace lockstep::device {

class Stopwatch {
 public:
  /// For up to that many marks between two calls of take_laps().
  Stopwatch(Stream stream, std::size_t marks);

  /// Only enqueues. It notes when the stream comes to this point.
  void mark();
  /// Once the stream is idle: the microseconds from each mark to the next. It forgets the marks.
  std::vector<double> take_laps();

 private:
  Stream stream_;
  std::vector<std::shared_ptr<void>> events_;
  std::size_t marks_ = 0;
};

}  // namespace lockstep::device
