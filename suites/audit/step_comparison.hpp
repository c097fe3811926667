// How one step of a run differs from the same step of its reference, and the likely reason.
#pragma once

#include "suites/audit/check.hpp"

namespace lockstep::audit {

struct StepPair {
  const MergedStep& run;
  const MergedStep& reference;
};

/// The samples and the rate, which rounding does not touch.
std::optional<Finding> compare_inputs(StepPair step);
std::optional<Finding> compare_digests(StepPair step);
/// The loss and the norms of gradient and update.
std::optional<Finding> compare_metrics(StepPair step, double tolerance);

/// Whether the batches differ in size by no more than a sampler pads. Float runs rightly part there.
bool differ_by_padding(StepPair step);

bool share_weights(StepPair step);
/// The names of those that both runs recorded, such as "loss".
std::vector<std::string_view> shared_metrics(StepPair step);

}  // namespace lockstep::audit
