#include "suites/training/ledger.hpp"

#include <fmt/core.h>

#include <cmath>

#include "suites/training/reports.hpp"

namespace lockstep {
namespace {

std::string time_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

Ledger::Ledger(RecordSink sink, std::optional<std::int64_t> lag, std::int64_t earlier_steps)
    : sink_(std::move(sink)), lag_(lag), earlier_steps_(earlier_steps), passed_(earlier_steps) {}

void Ledger::take(const Record& record) {
  const std::string kind = record.kind();
  if (kind == "step") {
    take_step(record);
  } else if (kind == start_kind) {
    take_start(record);
  } else if (kind == halt_kind) {
    roll_back(record.integer("generation") + 1, record.integer("step"));
  } else if (kind == "training") {
    take_summary(record);
  } else if (kind == "checkpoint") {
    if (!lag_ && record.has("path")) pass_on(record.integer("step"));
    sink_(record);
  } else if (kind == lasting_failure_kind && !failure_) {
    failure_ = {static_cast<ErrorCode>(record.integer("code")), record.text("message")};
  }
}

void Ledger::note_restart() {
  if (!outage_ && first_start_) outage_ = {last_news_, Clock::now()};
}

void Ledger::roll_back(std::int64_t generation, std::int64_t steps) {
  starts_[generation] = {steps, first_start_ ? seconds_since(*first_start_) : 0};
  std::erase_if(held_, [&](const auto& held) {
    return held.first > steps && held.second.integer("generation") < generation;
  });
}

void Ledger::take_start(const Record& record) {
  const std::int64_t generation = record.integer("generation");
  const bool is_latest = starts_.empty() || generation >= starts_.rbegin()->first;
  roll_back(generation, record.integer("step"));
  last_news_ = Clock::now();
  if (!first_start_) first_start_ = last_news_;
  if (!is_latest) return;

  Record reset = record;
  reset.set("kind", "reset").set("time", seconds_since(began_));
  // A generation that ended before its rank 0 could report is part of this reset.
  if (ranks_ > 0) reset.set("ranks_before", ranks_);
  ranks_ = record.integer("ranks_after");
  if (const auto outage = std::exchange(outage_, std::nullopt)) {
    const auto [stalled, ended] = *outage;
    reset.set("recovery", "restart").set("recovery_ms", 1000 * Seconds(last_news_ - stalled).count());
    reset.set("detect_ms", 1000 * Seconds(ended - stalled).count());
    reset.set("reform_ms", 1000 * Seconds(last_news_ - ended).count());
  }
  if (reset.has("recovery_ms")) sink_(reset);
}

void Ledger::take_step(Record step) {
  last_news_ = Clock::now();
  const std::int64_t number = step.integer("step");
  const auto is_undone = [&](const auto& start) { return start.second.steps < number; };
  if (number <= passed_ ||
      std::any_of(starts_.upper_bound(step.integer("generation")), starts_.end(), is_undone)) {
    return;
  }
  step.set("seconds", seconds_of(step));
  held_.try_emplace(number, std::move(step));
  if (lag_) pass_on(number - *lag_);
}

void Ledger::take_summary(const Record& summary) {
  const std::int64_t generation = summary.integer("generation");
  const std::int64_t latest = summaries_.empty() ? -1 : summaries_.begin()->second.integer("generation");
  if (generation > latest) summaries_.clear();
  if (generation >= latest) summaries_.insert_or_assign(static_cast<int>(summary.integer("rank")), summary);
}

// It stops at a gap, since the missing step may yet come from a worker that has died.
void Ledger::pass_on(std::int64_t through) {
  while (passed_ < through && held_.contains(passed_ + 1)) {
    const auto held = held_.extract(++passed_);
    Record& step = held.mapped();
    samples_ += step.number("samples");
    seconds_ = std::max(seconds_, step.number("seconds"));
    sink_(step.set("seconds", seconds_));
  }
}

void Ledger::close() {
  while (!held_.empty()) {
    passed_ = held_.begin()->first - 1;
    pass_on(INT64_MAX);
  }
}

double Ledger::seconds_of(const Record& step) const {
  const auto start = starts_.find(step.integer("generation"));
  return step.number("seconds") + (start == starts_.end() ? 0 : start->second.seconds);
}

std::string Ledger::progress_text(const Record& step) const {
  const std::int64_t done = step.integer("step");
  const std::int64_t total = step.integer("steps");
  const double each =
      seconds_of(step) / static_cast<double>(std::max<std::int64_t>(done - earlier_steps_, 1));
  return fmt::format("step {}/{}, loss {:.4f}, {} left", done, total, step.number("loss"),
                     time_text(each * static_cast<double>(total - done)));
}

}  // namespace lockstep
