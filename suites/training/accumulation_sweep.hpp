// Training's throughput and exposed communication, against the passes in a window and the size of a bucket.
#pragma once

#include "suites/training/throughput.hpp"

namespace lockstep::bench {

struct AccumulationSweep {
  /// Refuses a sweep that cannot run.
  void validate(int ranks) const;
  /// One for each number of passes with each size of bucket.
  [[nodiscard]] std::vector<TrainingConfig> configs(int ranks) const;

  /// Gives the model, the micro-batch and the strategy. The data is synthetic.
  TrainingConfig base;
  std::vector<std::size_t> passes{1, 2, 4, 8};
  std::vector<std::size_t> bucket_bytes{16 << 10, 256 << 10, 4 << 20};
};

struct AccumulationResult {
  /// One `accumulation` record for each method's case that has a figure.
  void write_records(const RecordSink& sink) const;
  [[nodiscard]] std::vector<std::string> table() const;
  /// The cases in words.
  [[nodiscard]] std::vector<std::string> labels() const;
  /// Of a case, on each rank.
  [[nodiscard]] std::size_t passes(std::size_t index) const;

  int ranks = 0;
  std::vector<TrainingConfig> configs;
  /// The last is the same work with no communication.
  std::vector<MethodResult> methods;
};

AccumulationResult run_accumulation(const AccumulationSweep& sweep, Comparison comparison);

}  // namespace lockstep::bench
