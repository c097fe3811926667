#include "suites/training/result_merger.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <deque>

namespace lockstep::testing {
namespace {

StepMade step_report(std::int64_t generation, std::int64_t step, std::int64_t maker) {
  return {.generation = generation, .step = step, .samples = 1, .ranks = maker};
}

GenerationStart start_report(int generation, std::int64_t steps) {
  return {.generation = generation, .ranks = generation, .steps = steps};
}

/// What the rank 0 of each generation reports. A step's `ranks` is the generation that made it.
struct ReportedJob {
  explicit ReportedJob(std::int64_t interval) {
    const int generations = *rc::gen::inRange(1, 6);
    for (int generation = 1; generation <= generations; ++generation) {
      auto& reports = streams.emplace_back();
      const std::int64_t first = std::ssize(makers);
      reports.push_back(start_report(generation, first));
      if (first > 0) reports.push_back(step_report(generation, first, makers.back()));
      for (int left = *rc::gen::inRange(0, 9); left > 0; --left) {
        makers.push_back(generation);
        reports.push_back(step_report(generation, std::ssize(makers), generation));
      }
      if (generation == generations || std::ssize(makers) == first) continue;
      // Rank 0 dies a step ahead of the others, or before it has reported their last, or neither.
      const int fate = *rc::gen::inRange(0, 3);
      if (fate == 0) makers.pop_back();
      if (fate == 1) reports.pop_back();
      makers.resize(makers.size() / interval * interval);
    }
  }

  std::vector<std::deque<TrainTask::Reply>> streams;
  /// Of the steps that survived.
  std::vector<std::int64_t> makers;
};

std::vector<Record> steps_passed_on(ReportedJob& job, std::int64_t interval, bool shuffled) {
  std::vector<Record> steps;
  ResultMerger merger(
      {}, [&](const Record& record) { steps.push_back(record); }, interval, 0);
  while (!job.streams.empty()) {
    const auto stream =
        job.streams.begin() + (shuffled ? *rc::gen::inRange<int>(0, std::ssize(job.streams)) : 0);
    std::visit([&](const auto& message) { merger.take(message); }, stream->front());
    stream->pop_front();
    if (stream->empty()) job.streams.erase(stream);
  }
  merger.close();
  return steps;
}

RC_GTEST_PROP(ResultMerger, ExactlyTheSurvivingStepsArePassedOn, ()) {
  const std::int64_t interval = *rc::gen::inRange(1, 4);
  ReportedJob job(interval);
  std::vector<std::int64_t> makers;
  for (const Record& step : steps_passed_on(job, interval, /*shuffled=*/false))
    makers.push_back(step.integer("ranks"));
  RC_ASSERT(makers == job.makers);
}

RC_GTEST_PROP(ResultMerger, NoStepIsLostOrDoubledWhicheverWorkerIsReadFirst, ()) {
  const std::int64_t interval = *rc::gen::inRange(1, 4);
  ReportedJob job(interval);
  std::int64_t last = 0;
  for (const Record& step : steps_passed_on(job, interval, /*shuffled=*/true))
    RC_ASSERT(step.integer("step") == ++last);
  RC_ASSERT(last == std::ssize(job.makers));
}

TEST(ResultMerger, AGenerationThatNeverReportedIsPartOfTheNextReset) {
  std::vector<Record> resets;
  ResultMerger merger(
      {}, [&](const Record& record) { resets.push_back(record); }, 1, 0);
  merger.take(GenerationStart{.generation = 1, .ranks = 4});
  merger.take(GenerationStart{.generation = 3, .ranks = 2, .reset = ResetTimes{.ranks_before = 3}});
  ASSERT_EQ(resets.size(), 1U);
  EXPECT_EQ(resets[0].kind(), "reset");
  EXPECT_EQ(resets[0].integer("ranks_before"), 4);
}

}  // namespace
}  // namespace lockstep::testing
