#pragma once

#include <algorithm>
#include <chrono>

namespace lockstep {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

/// The moment at which a wait gives up.
class Deadline {
 public:
  /// Spans are capped here, so that "practically never" does not overflow the clock.
  static constexpr Seconds longest{1e9};

  explicit Deadline(Seconds span)
      : span_(std::min(span, longest)),
        end_(Clock::now() + std::chrono::duration_cast<Clock::duration>(span_)) {}

  [[nodiscard]] bool passed() const { return Clock::now() >= end_; }
  [[nodiscard]] Seconds left() const { return std::max(Seconds(end_ - Clock::now()), Seconds(0)); }
  [[nodiscard]] Clock::time_point end() const { return end_; }
  /// The span that it was given, for messages.
  [[nodiscard]] double seconds() const { return span_.count(); }

 private:
  Seconds span_;
  Clock::time_point end_;
};

}  // namespace lockstep
