#pragma once

#include "suites/audit/epoch.hpp"

namespace lockstep::audit {

/// Finds samples that a restart lost, without being told an epoch's size: an epoch with a reset is held to
/// the job's other epochs, and a batch that a reset rolled back must come again.
class LostSamples {
 public:
  /// `epoch` is the one that the reset interrupts.
  void see_reset(const MergedStep& start, const Epoch& epoch);
  void see_step(const MergedStep& merged);
  /// Each epoch once, the unfinished last one too.
  void see_epoch(const Epoch& epoch);

  /// Whether the last step was like the last of the epoch before, and unlike any other.
  [[nodiscard]] bool at_the_usual_end() const;
  /// The most samples in any epoch so far; 0 before one is over.
  [[nodiscard]] std::int64_t usual_size() const { return largest_epoch_; }
  [[nodiscard]] std::optional<Finding> finding() const;

 private:
  struct RolledBack {
    std::int64_t step = 0;
    std::int64_t used_before = 0;
    std::vector<std::int64_t> samples;
  };
  struct Suspect {
    std::int64_t number = 0;
    std::int64_t last_step = 0;
    std::int64_t size = 0;
  };

  [[nodiscard]] bool never_came_again(const RolledBack& batch, const Epoch& epoch) const;

  /// In this epoch.
  std::vector<RolledBack> rolled_back_;
  std::optional<Finding> skipped_batch_;
  /// The smallest epoch that had a reset, and the size of the smallest that had none.
  std::optional<Suspect> suspect_;
  std::optional<std::int64_t> smallest_without_reset_;
  std::int64_t largest_epoch_ = 0;

  std::optional<BatchDigest> batch_;
  std::optional<BatchDigest> closing_batch_;
  std::int64_t largest_batch_ = 0;
  bool just_reset_ = false;
  /// With another batch size, a loader that drops the last batch drops another number of samples.
  bool resized_ = false;
  int ranks_ = 0;
};

}  // namespace lockstep::audit
