// It is all in this header, because the plug-ins link none of our code.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

namespace lockstep {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

/// Stands still while this process is stopped, so that a job that was suspended blames nobody for the delay.
///
/// Only a signal handler or a thread could be told of a stop, and the library may have neither. So whoever
/// waits reads this clock at least once a `nap`, as poll_for() does, and a long gap between two readings in
/// the whole process is taken for a stop. It is for waits, and is no measure of how long work took.
struct RunningClock {
  using duration = Clock::duration;
  using time_point = std::chrono::time_point<RunningClock, duration>;

  static constexpr std::chrono::milliseconds nap{100};
  /// A longer gap counts as one nap, so that even a wait that sleeps for too long comes to an end.
  static constexpr std::chrono::milliseconds longest_gap{500};

  static time_point now() noexcept {
    static constinit std::atomic<duration> stopped{duration(0)};
    static constinit std::atomic<duration> latest{duration(0)};
    while (true) {
      // In this order, a stop between any two of these lines is left out exactly once.
      duration left_out = stopped;
      const duration reading = Clock::now().time_since_epoch() - left_out;
      duration before = latest;
      if (reading - before <= longest_gap) {
        // Seldom, so that threads do not fight over the cache line.
        if (reading - before > std::chrono::milliseconds(1)) latest.compare_exchange_strong(before, reading);
        return time_point(reading);
      }
      stopped.compare_exchange_strong(left_out, left_out + (reading - before - nap));
    }
  }
};

/// The moment at which a wait gives up. Time in which this process is stopped does not count.
class Deadline {
 public:
  /// Spans are capped here, so that "practically never" does not overflow the clock.
  static constexpr Seconds longest{1e9};

  explicit Deadline(Seconds span)
      : span_(std::min(span, longest)),
        end_(RunningClock::now() + std::chrono::duration_cast<Clock::duration>(span_)) {}

  /// Moves the moment, and leaves seconds() as it is.
  void postpone(Seconds by) { end_ += std::chrono::duration_cast<Clock::duration>(by); }

  [[nodiscard]] bool passed() const { return RunningClock::now() >= end_; }
  [[nodiscard]] Seconds left() const { return std::max(Seconds(end_ - RunningClock::now()), Seconds(0)); }
  /// The longest sleep before the next look at it, other than in poll_for() or in one of our stores.
  [[nodiscard]] Seconds nap() const { return std::min<Seconds>(left(), RunningClock::nap); }
  /// The span that it was given, for messages.
  [[nodiscard]] double seconds() const { return span_.count(); }

 private:
  Seconds span_;
  RunningClock::time_point end_;
};

}  // namespace lockstep
