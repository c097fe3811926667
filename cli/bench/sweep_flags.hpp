// The flags of nccl-tests that `lockstep bench` and the *_perf programs share.
#pragma once

#include "bench/sweep/sweep.hpp"
#include "bench/timing/timer.hpp"
#include "cli/support/flags.hpp"

namespace lockstep::cli {

/// A flag whose values are the numbers below `count`.
void add_code(Flags& flags, const std::string& names, int count, const std::string& help,
              std::function<void(int)> store);

/// Which sizes, types and ops to time, and how to make the calls.
struct SweepFlags {
  /// The fields' values at this point are the defaults.
  void add(Flags& flags);
  /// All but -o and -z, which mean more in the *_perf programs. Here a factor overrides a step.
  void add_shared(Flags& flags);

  bench::Sweep sweep;
  /// Zero and negative mean what they do in a Comparison.
  std::int64_t iterations = 0;
  std::int64_t warmups = -1;
  bench::RankAverage average = bench::RankAverage::mean;
  /// What "all" stands for.
  std::vector<DataType> all_types{all_data_types.begin(), all_data_types.end()};
};

}  // namespace lockstep::cli
