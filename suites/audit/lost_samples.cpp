#include "suites/audit/lost_samples.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace lockstep::audit {
namespace {

constexpr const char* skipped_at_restart = "batches were skipped across the restart";

}  // namespace

void LostSamples::see_reset(const MergedStep& start, const Epoch& epoch) {
  just_reset_ = true;
  RolledBack batch{start.step + 1, epoch.used.size()};
  for (const RankWork& work : start.undone) {
    for (const history::Intent& intent : work.intents) {
      if (intent.epoch != epoch.number || !intent.samples) continue;
      batch.samples.insert(batch.samples.end(), intent.samples->begin(), intent.samples->end());
    }
  }
  if (!batch.samples.empty()) rolled_back_.push_back(std::move(batch));
}

void LostSamples::see_step(const MergedStep& merged) {
  batch_ = merged.batch();
  const std::int64_t size = batch_ ? batch_->size : 0;
  if (just_reset_ && (merged.job->ranks != ranks_ || size != largest_batch_)) resized_ = true;
  just_reset_ = false;
  ranks_ = merged.job->ranks;
  largest_batch_ = std::max(largest_batch_, size);
}

bool LostSamples::never_came_again(const RolledBack& batch, const Epoch& epoch) const {
  if (!epoch.whole || resized_) return false;
  if (std::ranges::any_of(batch.samples, [&](std::int64_t s) { return epoch.used.contains(s); }))
    return false;
  if (epoch.ended) return true;
  // A job may shuffle what is left anew, and stop early. Then it is unlikely to miss a whole batch only once
  // it has run most of that.
  const std::int64_t size = largest_epoch_ > 0 ? largest_epoch_ : epoch.used.extent();
  const std::int64_t since = epoch.used.size() - batch.used_before;
  return batch.samples.size() >= 4 && since > 0 && since >= size - epoch.used.size();
}

void LostSamples::see_epoch(const Epoch& epoch) {
  for (const RolledBack& batch : rolled_back_) {
    if (skipped_batch_ || !never_came_again(batch, epoch)) continue;
    skipped_batch_ = {
        batch.step, std::nullopt,
        fmt::format("the restart lost this step's batch, with sample {}: epoch {} never uses it",
                    batch.samples.front(), epoch.number),
        skipped_at_restart};
  }
  rolled_back_.clear();
  closing_batch_ = batch_;
  const std::int64_t size = epoch.used.size();
  largest_epoch_ = std::max(largest_epoch_, size);
  if (!epoch.whole || !epoch.ended) return;
  if (!epoch.had_reset) {
    smallest_without_reset_ = std::min(size, smallest_without_reset_.value_or(size));
  } else if (!suspect_ || size < suspect_->size) {
    suspect_ = {epoch.number, epoch.last_step, size};
  }
}

bool LostSamples::at_the_usual_end() const {
  if (!batch_ || !closing_batch_) return false;
  return *batch_ == *closing_batch_ ||
         (!resized_ && batch_->size == closing_batch_->size && batch_->size < largest_batch_);
}

std::optional<Finding> LostSamples::finding() const {
  if (skipped_batch_) return skipped_batch_;
  const std::int64_t least = largest_epoch_ - (resized_ ? std::max<std::int64_t>(largest_batch_ - 1, 0) : 0);
  const bool sizes_vary = smallest_without_reset_ && *smallest_without_reset_ < least;
  if (!suspect_ || suspect_->size >= least || sizes_vary) return std::nullopt;
  return Finding{suspect_->last_step, std::nullopt,
                 fmt::format("epoch {} ends here, having lost samples: it used {}, and another epoch {}",
                             suspect_->number, suspect_->size, largest_epoch_),
                 skipped_at_restart};
}

}  // namespace lockstep::audit
