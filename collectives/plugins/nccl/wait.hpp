#pragma once

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include "lib/deadline.hpp"
#include "support.hpp"

namespace lockstep::plugins::nccl {

/// Paces a loop that polls, and keeps its deadline. NCCL and CUDA have nothing to sleep on that has one.
class Wait {
 public:
  /// `what` completes "... did not finish".
  Wait(Seconds limit, const char* what) : limit_(limit), what_(what) {}

  /// Throws once the deadline has passed. The clock starts at the first pause.
  void pause() {
    const auto now = Clock::now();
    if (start_ == Clock::time_point()) start_ = now;
    const Seconds waited = now - start_;
    if (waited > limit_) {
      std::ostringstream message;
      message << what_ << " did not finish within " << limit_.count() << " s";
      throw Failure(LOCKSTEP_TIMEOUT, message.str());
    }
    // A sleep overshoots by some 50 microseconds, which must stay a small part of any timed call.
    if (waited > Seconds(0.02) || now < crowded_until_) {
      return std::this_thread::sleep_for(std::clamp(waited / 500, Seconds(0.00002), Seconds(0.001)));
    }
    std::this_thread::yield();
    // Another thread has had the core for a whole time slice. A sleeper gets it back sooner.
    if (Clock::now() - now > Seconds(0.001)) crowded_until_ = now + std::chrono::milliseconds(200);
  }

 private:
  using Clock = RunningClock;

  static inline thread_local Clock::time_point crowded_until_;
  Seconds limit_;
  const char* what_;
  Clock::time_point start_;
};

}  // namespace lockstep::plugins::nccl
