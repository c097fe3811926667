#include "suites/audit/step_comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace lockstep::audit {
namespace {

/// Allows for a rate that one side holds as float32.
constexpr double rate_tolerance = 1e-6;

struct Metric {
  std::string_view name;
  std::optional<double> history::Commit::*value;
};

constexpr Metric loss{"loss", &history::Commit::loss};
constexpr Metric gradient{"gradient's norm", &history::Commit::gradient_norm};
constexpr Metric update{"update's norm", &history::Commit::update_norm};
constexpr std::array metrics{loss, gradient, update};

/// Over the ranks, each of which may have recorded the loss of its own share.
std::optional<double> mean(const MergedStep& merged, Metric metric) {
  double sum = 0;
  int count = 0;
  for (const Replica& replica : merged.replicas) {
    if (const std::optional<double> value = replica.commit.*metric.value) {
      sum += *value;
      ++count;
    }
  }
  return count == 0 ? std::nullopt : std::optional(sum / count);
}

bool differs_in(StepPair step, Metric metric, double tolerance) {
  return differ(mean(step.run, metric), mean(step.reference, metric), tolerance);
}

/// Two NaNs do not differ, and yet show nothing to agree.
bool is_shared(StepPair step, Metric metric) {
  return std::isfinite(mean(step.run, metric).value_or(NAN)) &&
         std::isfinite(mean(step.reference, metric).value_or(NAN));
}

/// If the metric is off by the number of ranks, of passes, or of both: "3 times too large, ...".
std::optional<std::string> suspicious_factor(StepPair step, Metric metric) {
  const double ratio = mean(step.run, metric).value_or(1) / mean(step.reference, metric).value_or(1);
  const std::int64_t ranks = step.run.job->ranks;
  const std::int64_t passes = step.run.passes();
  const std::int64_t window = step.run.job->window_passes.value_or(passes);
  const std::array<std::pair<std::int64_t, const char*>, 3> factors{{
      {ranks, ranks == passes ? "ranks, and of passes" : "ranks"},
      {passes, "passes"},
      {ranks * passes, "ranks times passes"},
  }};
  const auto is_near = [&](double factor) { return !differ(ratio, factor, 0.01); };
  for (const auto& [factor, what] : factors) {
    if (factor < 2) continue;
    if (is_near(static_cast<double>(factor))) {
      return fmt::format("{} times too large, the number of {}: summed where it should be averaged", factor,
                         what);
    }
    if (is_near(1 / static_cast<double>(factor))) {
      return fmt::format("{} times too small, the number of {}: divided twice", factor, what);
    }
  }
  if (passes < window && is_near(static_cast<double>(passes) / static_cast<double>(window))) {
    return "too small: a short window was divided by the size of a full one";
  }
  return std::nullopt;
}

std::string cause_of(StepPair step, double tolerance) {
  if (step.run.commit().skipped != step.reference.commit().skipped) {
    if (missed_update(step.run.commit()))
      return "a gradient was cleared without an update, as by a zero_grad() within the window";
    return "only one of the runs skipped this update; a non-finite gradient may have outlived its window";
  }
  if (differs_in(step, gradient, tolerance)) {
    if (const auto factor = suspicious_factor(step, gradient)) return "the gradient is " + *factor;
  }
  if (differs_in(step, loss, tolerance))
    return "the model or the data differ, or passes are not weighted by their samples";
  if (differs_in(step, gradient, tolerance)) {
    return "passes or ranks are not weighted by their samples, or one was lost, kept from before or clipped "
           "alone";
  }
  if (differs_in(step, update, tolerance)) {
    if (const auto factor = suspicious_factor(step, update)) return "the update is " + *factor;
    if (!is_shared(step, gradient))
      return "the gradient, clipping, or the optimizer's settings or state differ";
    return "the same gradient gave another update: clipping, or the optimizer's settings or state, differ";
  }
  if (shared_metrics(step).empty()) return "no loss or norm was recorded that could tell why";
  return "the recorded figures agree: a small error in the reduction, or another CPU type, build or "
         "micro-batch size";
}

}  // namespace

bool differ_by_padding(StepPair step) {
  const std::optional<BatchDigest> ours = step.run.batch();
  const std::optional<BatchDigest> theirs = step.reference.batch();
  if (!ours || !theirs || ours->size == theirs->size) return false;
  return std::abs(ours->size - theirs->size) <=
         std::max(step.run.job->epoch_padding, step.reference.job->epoch_padding);
}

std::optional<Finding> compare_inputs(StepPair step) {
  const std::optional<BatchDigest> ours = step.run.batch();
  const std::optional<BatchDigest> theirs = step.reference.batch();
  if (ours && theirs && *ours != *theirs && !differ_by_padding(step)) {
    return Finding{
        step.run.step, std::nullopt,
        fmt::format("its {} are not the reference's {}", counted(ours->size, "sample"), theirs->size),
        "a batch was skipped or repeated, or the runs differ in seed or batch size"};
  }
  const std::optional<double> rate = step.run.commit().rate;
  const std::optional<double> their_rate = step.reference.commit().rate;
  if (!differ(rate, their_rate, rate_tolerance)) return std::nullopt;
  return Finding{
      step.run.step, std::nullopt,
      fmt::format("the rate is {:.7g}, and the reference's is {:.7g}", rate.value_or(0),
                  their_rate.value_or(0)),
      "the schedule advances with every pass or was not restored, or the runs differ in their settings"};
}

std::optional<Finding> compare_digests(StepPair step) {
  // In exact runs only the metrics' last digits may differ.
  constexpr double tolerance = 1e-6;
  for (const Replica& replica : step.run.replicas) {
    const auto difference = first_shared_difference(step.reference.commit().state, replica.commit.state);
    if (!difference) continue;
    return Finding{step.run.step, replica.rank,
                   fmt::format("differs from the reference in the {}", difference->part),
                   cause_of(step, tolerance), difference->tensor};
  }
  return std::nullopt;
}

std::optional<Finding> compare_metrics(StepPair step, double tolerance) {
  for (const Metric metric : metrics) {
    if (!differs_in(step, metric, tolerance)) continue;
    return Finding{step.run.step, std::nullopt,
                   fmt::format("the {} is {:.7g}, and the reference's is {:.7g}", metric.name,
                               mean(step.run, metric).value_or(0), mean(step.reference, metric).value_or(0)),
                   cause_of(step, tolerance)};
  }
  return std::nullopt;
}

bool share_weights(StepPair step) {
  return !step.run.commit().state.weights.empty() && !step.reference.commit().state.weights.empty();
}

std::vector<std::string_view> shared_metrics(StepPair step) {
  std::vector<std::string_view> names;
  for (const Metric metric : metrics) {
    if (is_shared(step, metric)) names.push_back(metric.name);
  }
  return names;
}

}  // namespace lockstep::audit
