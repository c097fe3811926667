// The run follows the trajectory of another: bit for bit if both are exact, and otherwise within a tolerance
// over the first steps.
#include <fmt/core.h>

#include "lib/fail.hpp"
#include "suites/checks/audit/departure.hpp"
#include "suites/checks/audit/lineage.hpp"

namespace lockstep::audit {
namespace {

class NoReference final : public Check {
 public:
  void see(const Moment& /*moment*/) override {}
  Verdict conclude() override { return findings.or_else(Status::skip, "no --reference was given"); }
};

std::string only_job(const std::string& folder) {
  const std::vector<std::string> jobs = find_jobs(folder);
  if (jobs.size() > 1)
    refuse("the reference '{}' holds {} jobs; give one, such as '{}'", folder, jobs.size(), jobs[0]);
  return jobs[0];
}

class Reference final : public Check {
 public:
  explicit Reference(const Settings& settings)
      : limit_(settings.steps),
        tolerance_(settings.tolerance),
        lineage_(only_job(settings.reference)),
        theirs_(lineage_.next()) {}

  void see(const Moment& moment) override {
    if (moment.is_start) {
      if (theirs_ && theirs_->is_start && moment.step == 0 && theirs_->step == 0) {
        starts_apart_ =
            first_change(moment.commit().state.weights, theirs_->commit().state.weights).has_value();
      }
      return;
    }
    if (reached_limit()) return;
    last_step_ = moment.step;
    while (theirs_ && (theirs_->is_start || theirs_->step < moment.step)) advance();
    if (theirs_ && theirs_->step == moment.step) compare({moment, *theirs_});
  }

  Verdict conclude() override {
    while (theirs_ && !findings.failed()) advance();
    if (const Verdict evidence = lineage_.evidence(); evidence.status != Status::pass) {
      findings.miss({evidence.step, evidence.rank, "in the reference, " + evidence.message, evidence.cause});
    }
    if (judged_ == 0) {
      findings.miss({.message = fmt::format("the runs share no step that has {}",
                                            exact_ ? "digests" : "a loss or a norm"),
                     .cause = "they cover or sample different steps, or one records too little"});
    }
    if (!exact_) {
      return findings.or_else(Status::pass, fmt::format("losses and norms within {:g}% over the first {}",
                                                        tolerance_ * 100, counted(judged_, "step")));
    }
    if (!reached_limit() && last_step_ != their_last_step_) {
      findings.miss({std::min(last_step_, their_last_step_) + 1, std::nullopt,
                     fmt::format("equal so far, but the run ends at step {} and the reference at step {}",
                                 last_step_, their_last_step_),
                     "one of them stopped early; --steps compares only the first steps"});
    }
    return findings.or_else(Status::pass, fmt::format("the same bits after {}", counted(judged_, "step")));
  }

 private:
  [[nodiscard]] bool reached_limit() const { return limit_ > 0 && shared_ >= limit_; }

  void advance() {
    theirs_ = lineage_.next();
    if (theirs_) their_last_step_ = theirs_->step;
  }

  void compare(StepPair step) {
    exact_ = step.run.job->exact && step.reference.job->exact;
    ++shared_;
    if (std::optional<Finding> finding = departure_of_inputs(step)) return findings.fail(std::move(*finding));
    parted_ = parted_ || (!exact_ && differ_by_padding(step));
    // A loss scaler often begins with some overflows, which say nothing of the gradient.
    if (!exact_ && step.run.commit().skipped && step.reference.commit().skipped) return;
    const bool early = !parted_ && (limit_ > 0 || ++updates_ <= Settings::default_float_steps);
    if (exact_ ? !share_weights(step) : !(early && share_figures(step))) return;
    ++judged_;
    std::optional<Finding> finding =
        exact_ ? departure_of_digests(step) : departure_of_figures(step, tolerance_);
    if (!finding) return;
    if (starts_apart_) finding->cause = "the runs start from different weights";
    findings.fail(std::move(*finding));
  }

  std::int64_t limit_;
  double tolerance_;
  Lineage lineage_;
  std::optional<Moment> theirs_;
  bool exact_ = false;
  bool starts_apart_ = false;
  /// Steps that both runs have, and those of them whose results were compared.
  std::int64_t shared_ = 0;
  std::int64_t judged_ = 0;
  std::int64_t updates_ = 0;
  bool parted_ = false;
  std::int64_t last_step_ = 0;
  std::int64_t their_last_step_ = 0;
};

}  // namespace

std::unique_ptr<Check> make_reference_check(const Settings& settings) {
  if (settings.reference.empty()) return std::make_unique<NoReference>();
  return std::make_unique<Reference>(settings);
}

}  // namespace lockstep::audit
