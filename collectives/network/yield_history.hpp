#pragma once

#include "lib/deadline.hpp"

namespace lockstep {

/// Whether yielding the core beats sleeping. Among ranks that all wait, it does. But a busy program keeps the
/// core for a whole time slice, where a woken sleeper would get it at once.
class YieldHistory {
 public:
  [[nodiscard]] bool pay_off(Clock::time_point now) const { return now >= resume_; }

  void note(Clock::time_point now, Clock::duration took) {
    if (took < slow) {
      if (++quick_in_a_row_ == enough_to_reset) slow_lately_ = 0;
      return;
    }
    quick_in_a_row_ = 0;
    // One slow yield is only a peer that is starting or computing, so the pause grows from almost nothing.
    slow_lately_ = std::min(slow_lately_ + 1, most_doublings);
    resume_ = now + std::chrono::microseconds(50) * (1 << slow_lately_);
  }

 private:
  static constexpr std::chrono::microseconds slow{500};
  static constexpr unsigned enough_to_reset = 16;
  static constexpr int most_doublings = 11;

  Clock::time_point resume_;
  unsigned quick_in_a_row_ = 0;
  int slow_lately_ = 0;
};

}  // namespace lockstep
