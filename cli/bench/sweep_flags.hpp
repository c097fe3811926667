// The flags of nccl-tests that `lockstep bench` and the *_perf programs share.
#pragma once

#include "bench/sweep/sweep.hpp"
#include "bench/timing/timer.hpp"
#include "cli/support/flags.hpp"

namespace lockstep::cli {

struct SweepFlags {
  /// The fields' values at this point are the defaults.
  void add(Flags& flags);
  /// After parsing. Refuses flags that contradict each other.
  void settle(const Flags& flags);

  bench::Sweep sweep;
  /// Zero and negative mean what they do in a Contest.
  std::int64_t iterations = 0;
  std::int64_t warmups = -1;
  bench::Across across = bench::Across::mean;
};

}  // namespace lockstep::cli
