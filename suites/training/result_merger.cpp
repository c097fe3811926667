#include "suites/training/result_merger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "suites/training/records.hpp"

namespace lockstep {
namespace {

std::string time_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

ResultMerger::ResultMerger(TrainingConfig config, RecordSink sink, std::optional<std::int64_t> lag,
                           std::int64_t earlier_steps)
    : config_(std::move(config)),
      sink_(std::move(sink)),
      lag_(lag),
      earlier_steps_(earlier_steps),
      passed_(earlier_steps) {}

void ResultMerger::take(const CheckpointWrite& write) {
  if (!lag_ && !write.error) pass_on(write.step);
  sink_(checkpoint_record(write, config_));
}

void ResultMerger::note_restart() {
  if (!outage_ && first_start_) outage_ = {last_reply_, Clock::now()};
}

void ResultMerger::roll_back(std::int64_t generation, std::int64_t steps) {
  starts_[generation] = {steps, first_start_ ? seconds_since(*first_start_) : 0};
  std::erase_if(held_,
                [&](const auto& held) { return held.first > steps && held.second.generation < generation; });
}

void ResultMerger::take(const GenerationStart& start) {
  const bool is_latest = starts_.empty() || start.generation >= starts_.rbegin()->first;
  roll_back(start.generation, start.steps);
  last_reply_ = Clock::now();
  if (!first_start_) first_start_ = last_reply_;
  if (!is_latest) return;

  std::optional<ResetTimes> times = start.reset;
  const auto outage = std::exchange(outage_, std::nullopt);
  if (outage) {
    const auto [stalled, ended] = *outage;
    times = ResetTimes{
        .recovery = last_reply_ - stalled, .detect = ended - stalled, .reform = last_reply_ - ended};
  }
  const int ranks_before = std::exchange(ranks_, start.ranks);
  if (!times) return;
  // A generation that ended before its rank 0 could report is part of this reset.
  if (ranks_before > 0) times->ranks_before = ranks_before;
  sink_(reset_record(start, *times, outage.has_value()).set("time", seconds_since(began_)));
}

void ResultMerger::take(StepMade step) {
  last_reply_ = Clock::now();
  const std::int64_t number = step.step;
  const auto is_undone = [&](const auto& start) { return start.second.steps < number; };
  if (number <= passed_ || std::any_of(starts_.upper_bound(step.generation), starts_.end(), is_undone)) {
    return;
  }
  step.seconds = seconds_of(step);
  held_.try_emplace(number, std::move(step));
  if (lag_) pass_on(number - *lag_);
}

void ResultMerger::take(const RankSummary& summary) {
  const std::int64_t generation = summary.generation;
  const std::int64_t latest = summaries_.empty() ? -1 : summaries_.begin()->second.generation;
  if (generation > latest) summaries_.clear();
  if (generation >= latest) summaries_.insert_or_assign(summary.rank, summary);
}

// It stops at a gap, since the missing step may yet come from a worker that has died.
void ResultMerger::pass_on(std::int64_t through) {
  while (passed_ < through && held_.contains(passed_ + 1)) {
    const auto held = held_.extract(++passed_);
    StepMade& step = held.mapped();
    samples_ += static_cast<double>(step.samples);
    step.seconds = seconds_ = std::max(seconds_, step.seconds);
    sink_(step_record(step, config_));
  }
}

void ResultMerger::close() {
  while (!held_.empty()) {
    passed_ = held_.begin()->first - 1;
    pass_on(INT64_MAX);
  }
}

double ResultMerger::seconds_of(const StepMade& step) const {
  const auto start = starts_.find(step.generation);
  return step.seconds + (start == starts_.end() ? 0 : start->second.seconds);
}

std::string ResultMerger::progress_text(const StepMade& step) const {
  const std::int64_t done = step.step;
  const std::int64_t total = step.total_steps;
  const double each =
      seconds_of(step) / static_cast<double>(std::max<std::int64_t>(done - earlier_steps_, 1));
  return fmt::format("step {}/{}, loss {:.4f}, {} left", done, total, step.loss,
                     time_text(each * static_cast<double>(total - done)));
}

}  // namespace lockstep
