#pragma once

#include <map>
#include <optional>

#include <lockstep/error.hpp>

#include "lib/deadline.hpp"
#include "lib/results/record.hpp"

namespace lockstep {

/// Turns what a job's workers report, over all generations and launches, into its results: each step that
/// survived, once and in order, and each reset. Records of different workers may come in any order.
class Ledger {
 public:
  struct Failure {
    ErrorCode code;
    std::string message;
  };

  /// A step is passed on once `lag` more have been made, or without a lag once a checkpoint holds it.
  /// `earlier_steps` belong to the run that this one resumes.
  Ledger(RecordSink sink, std::optional<std::int64_t> lag, std::int64_t earlier_steps);

  void take(const Record& record);
  /// The launch has ended, and the next one's start is a reset.
  void note_restart();
  /// Passes on the steps that are still held.
  void close();

  /// The `training` records of the last generation that any rank concluded, by rank.
  [[nodiscard]] const std::map<int, Record>& summaries() const { return summaries_; }
  /// The first that no reset would mend.
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  /// Over the steps passed on, with the time that resets took.
  [[nodiscard]] double samples_per_second() const { return seconds_ > 0 ? samples_ / seconds_ : 0; }
  /// Such as "step 120/1407, loss 0.512, 3 s left", for a `step` record that was taken.
  [[nodiscard]] std::string progress_text(const Record& step) const;

 private:
  struct Start {
    std::int64_t steps = 0;
    /// Since the first generation's.
    double seconds = 0;
  };

  void take_start(const Record& record);
  void take_step(Record step);
  void take_summary(const Record& summary);
  void roll_back(std::int64_t generation, std::int64_t steps);
  void pass_on(std::int64_t through);
  [[nodiscard]] double seconds_of(const Record& step) const;

  RecordSink sink_;
  std::optional<std::int64_t> lag_;
  std::int64_t earlier_steps_;
  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> first_start_;
  Clock::time_point last_news_ = began_;
  /// While a restart is under way: the last news of the failed launch, and its end.
  std::optional<std::pair<Clock::time_point, Clock::time_point>> outage_;

  std::map<std::int64_t, Start> starts_;
  std::int64_t ranks_ = 0;
  std::map<std::int64_t, Record> held_;
  std::int64_t passed_;
  double samples_ = 0;
  double seconds_ = 0;
  std::map<int, Record> summaries_;
  std::optional<Failure> failure_;
};

}  // namespace lockstep
