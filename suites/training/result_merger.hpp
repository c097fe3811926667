#pragma once

#include <map>
#include <optional>

#include "lib/results/record.hpp"
#include "suites/training/train_task.hpp"

namespace lockstep {

/// Turns what a job's workers report, over all generations and launches, into its results: each step that
/// survived, once and in order, and each reset. Replies of different workers may come in any order.
class ResultMerger {
 public:
  /// A step is passed on once `lag` more have been made, or without a lag once a checkpoint holds it.
  /// `earlier_steps` belong to the run that this one resumes.
  ResultMerger(TrainingConfig config, RecordSink sink, std::optional<std::int64_t> lag,
               std::int64_t earlier_steps);

  void take(const GenerationStart& start);
  void take(StepMade step);
  void take(const CheckpointWrite& write);
  void take(const RankSummary& summary);
  void take(const JobHalt& halt) { roll_back(halt.generation + 1, halt.steps); }
  void take(const FatalError& error) { failure_ = failure_.value_or(error); }
  /// The launch has ended, and the next one's start is a reset.
  void note_restart();
  /// Passes on the steps that are still held.
  void close();

  /// Those of the last generation that any rank finished, by rank.
  [[nodiscard]] const std::map<int, RankSummary>& summaries() const { return summaries_; }
  /// The first.
  [[nodiscard]] const std::optional<FatalError>& failure() const { return failure_; }
  /// Over the steps passed on, with the time that resets took.
  [[nodiscard]] double samples_per_second() const { return seconds_ > 0 ? samples_ / seconds_ : 0; }
  /// Such as "step 120/1407, loss 0.512, 3 s left", for a step that was taken.
  [[nodiscard]] std::string progress_text(const StepMade& step) const;

 private:
  struct Start {
    std::int64_t steps = 0;
    /// Since the first generation's.
    double seconds = 0;
  };

  void roll_back(std::int64_t generation, std::int64_t steps);
  void pass_on(std::int64_t through);
  [[nodiscard]] double seconds_of(const StepMade& step) const;

  TrainingConfig config_;
  RecordSink sink_;
  std::optional<std::int64_t> lag_;
  std::int64_t earlier_steps_;
  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> first_start_;
  Clock::time_point last_reply_ = began_;
  /// While a restart is under way: the last reply of the failed launch, and its end.
  std::optional<std::pair<Clock::time_point, Clock::time_point>> outage_;

  std::map<std::int64_t, Start> starts_;
  int ranks_ = 0;
  std::map<std::int64_t, StepMade> held_;
  std::int64_t passed_;
  double samples_ = 0;
  double seconds_ = 0;
  std::map<int, RankSummary> summaries_;
  std::optional<FatalError> failure_;
};

}  // namespace lockstep
