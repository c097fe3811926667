#include "lib/device/stopwatch.hpp"

namespace lockstep::device {

// The events are made now, since that takes longer than a small collective.
Stopwatch::Stopwatch(Stream stream, std::size_t marks) : stream_(std::move(stream)) {
  Runtime& runtime = stream_.gpu().use();
  while (events_.size() < marks) {
    void* event = nullptr;
    require(runtime.record(&event, stream_.handle()), "make a CUDA event");
    events_.emplace_back(event, [&runtime](void* made) { runtime.destroy_event(made); });
  }
}

void Stopwatch::mark() {
  void* event = events_.at(marks_++).get();
  require(stream_.gpu().use().record(&event, stream_.handle()), "record a CUDA event");
}

std::vector<double> Stopwatch::take_laps() {
  std::vector<double> laps;
  for (std::size_t end = 1; end < marks_; ++end) {
    float milliseconds = 0;
    require(stream_.gpu().use().time_between(events_[end - 1].get(), events_[end].get(), &milliseconds),
            "read a CUDA event's time");
    laps.push_back(milliseconds * 1e3);
  }
  marks_ = 0;
  return laps;
}

}  // namespace lockstep::device
