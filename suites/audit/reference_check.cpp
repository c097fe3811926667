// The run follows the trajectory of another: bit for bit if both are exact, and otherwise within a tolerance
// over the first steps.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "suites/audit/step_comparison.hpp"
#include "suites/audit/surviving_steps.hpp"

namespace lockstep::audit {
namespace {

class NoReferenceCheck final : public Check {
 public:
  void see(const MergedStep& /*merged*/) override {}
  Verdict conclude() override { return findings.or_else(Status::skip, "no --reference was given"); }
};

std::string only_job(const std::string& folder) {
  const std::vector<std::string> jobs = find_jobs(folder);
  if (jobs.size() > 1)
    refuse("the reference '{}' holds {} jobs; give one, such as '{}'", folder, jobs.size(), jobs[0]);
  return jobs[0];
}

class ReferenceCheck final : public Check {
 public:
  explicit ReferenceCheck(const Settings& settings)
      : limit_(settings.steps),
        tolerance_(settings.tolerance),
        their_steps_(only_job(settings.reference), settings.unfinished),
        theirs_(their_steps_.next()) {}

  void see(const MergedStep& merged) override {
    if (merged.is_start) {
      if (theirs_ && theirs_->is_start && merged.step == 0 && theirs_->step == 0) {
        starts_apart_ =
            first_change(merged.commit().state.weights, theirs_->commit().state.weights).has_value();
      }
      return;
    }
    if (reached_limit()) return;
    last_step_ = merged.step;
    while (theirs_ && (theirs_->is_start || theirs_->step < merged.step)) advance();
    if (theirs_ && theirs_->step == merged.step) compare({merged, *theirs_});
  }

  Verdict conclude() override {
    while (theirs_ && !findings.failed()) advance();
    if (const Verdict evidence = their_steps_.evidence(); evidence.status != Status::pass) {
      findings.miss({evidence.step, evidence.rank, "in the reference, " + evidence.message, evidence.cause});
    }
    if (judged_ == 0 && own_ > 0) {
      findings.miss({.message = "nothing was compared: the steps that the runs share are one recording",
                     .cause = "the reference is this job, a copy of it, or the run that it was resumed from; "
                              "give a run of its own, best in one process"});
    }
    if (judged_ == 0) {
      findings.miss({.message = fmt::format("the runs share no step that has {}",
                                            exact_ ? "digests" : "a loss or a norm"),
                     .cause = "they cover or sample different steps, or one records too little"});
    }
    if ((exact_ || limit_ > 0) && !reached_limit() && last_step_ != their_last_step_) {
      findings.miss({std::min(last_step_, their_last_step_) + 1, std::nullopt,
                     fmt::format("equal so far, but the run ends at step {} and the reference at step {}",
                                 last_step_, their_last_step_),
                     "one of them stopped early; --steps compares only the first steps"});
    }
    if (!exact_) return findings.or_else(Status::pass, metrics_compared());
    return findings.or_else(Status::pass, fmt::format("the same bits after {}", counted(judged_, "step")));
  }

 private:
  [[nodiscard]] bool reached_limit() const { return limit_ > 0 && shared_ >= limit_; }

  void advance() {
    theirs_ = their_steps_.next();
    if (theirs_) their_last_step_ = theirs_->step;
  }

  bool is_own(StepPair step) {
    const std::pair generations(step.run.generation, step.reference.generation);
    if (std::exchange(generations_, generations) != generations)
      same_recording_ = is_same_recording(*generations.first, *generations.second);
    return same_recording_;
  }

  void count(StepPair step) {
    const std::vector<std::string_view> shared = shared_metrics(step);
    for (const std::string_view metric : shared) ++steps_with_[metric];
    if (exact_ || !shared.empty()) ++judged_;
  }

  /// "the gradient's norm and the loss within 1% over 3 steps".
  [[nodiscard]] std::string metrics_compared() const {
    std::vector<std::string> names;
    for (const auto& [metric, steps] : steps_with_)
      names.push_back(fmt::format("the {}{}", metric, steps < judged_ ? fmt::format(" (in {})", steps) : ""));
    if (names.size() > 2) names = {join({names.begin(), names.end() - 1}, ", "), names.back()};
    return fmt::format("{} within {:g}% over {}", join(names, " and "), tolerance_ * 100,
                       counted(judged_, "step"));
  }

  void compare(StepPair step) {
    exact_ = step.run.job->exact && step.reference.job->exact;
    ++shared_;
    if (std::optional<Finding> finding = compare_inputs(step)) return findings.fail(std::move(*finding));
    parted_ = parted_ || (!exact_ && differ_by_padding(step));
    // A loss scaler often begins with some overflows, which say nothing of the gradient.
    if (!exact_ && step.run.commit().skipped && step.reference.commit().skipped) return;
    // A step that is held to its own recording shows nothing, unless that was edited.
    const bool own = is_own(step);
    if (own) ++own_;
    const bool early = !parted_ && (own || limit_ > 0 || ++updates_ <= Settings::default_float_steps);
    if (exact_ ? !share_weights(step) : !early) return;
    if (!own) count(step);
    std::optional<Finding> finding = exact_ ? compare_digests(step) : compare_metrics(step, tolerance_);
    if (!finding) return;
    if (starts_apart_) finding->cause = "the runs start from different weights";
    findings.fail(std::move(*finding));
  }

  std::int64_t limit_;
  double tolerance_;
  SurvivingSteps their_steps_;
  std::optional<MergedStep> theirs_;
  bool exact_ = false;
  bool starts_apart_ = false;
  /// Steps that both runs have, and those of them whose results were compared.
  std::int64_t shared_ = 0;
  std::int64_t judged_ = 0;
  std::map<std::string_view, std::int64_t> steps_with_;
  /// Steps that both runs have from one recording, and whether the last pair of generations is one.
  std::int64_t own_ = 0;
  std::pair<const Generation*, const Generation*> generations_;
  bool same_recording_ = false;
  std::int64_t updates_ = 0;
  bool parted_ = false;
  std::int64_t last_step_ = 0;
  std::int64_t their_last_step_ = 0;
};

}  // namespace

std::unique_ptr<Check> make_reference_check(const Settings& settings) {
  if (settings.reference.empty()) return std::make_unique<NoReferenceCheck>();
  return std::make_unique<ReferenceCheck>(settings);
}

}  // namespace lockstep::audit
