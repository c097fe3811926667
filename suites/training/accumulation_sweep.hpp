// Training's throughput and exposed communication, against the passes in a window and the size of a bucket.
#pragma once

#include "suites/training/training_job.hpp"

namespace lockstep::bench {

struct AccumulationSweep {
  /// Gives the model, the micro-batch, the strategy and the ranks. The data is synthetic.
  TrainingJob job;
  std::vector<std::size_t> passes{1, 2, 4, 8};
  std::vector<std::size_t> bucket_bytes{16 << 10, 256 << 10, 4 << 20};
  /// In each launch. Zero picks them from a first launch, so that all launches take about as long.
  std::int64_t steps = 0;
  /// Launches of each point, taken in turn with the other points'. A record has their medians.
  int launches = 3;
};

/// Refuses a sweep that cannot run.
void check_sweep(const AccumulationSweep& sweep);

/// Sends one `accumulation` record for each point, unless a launch fails.
Outcome run_sweep(const AccumulationSweep& sweep, const RecordSink& sink,
                  const std::function<void(std::string_view)>& on_progress);

}  // namespace lockstep::bench
