#pragma once

#include <bitset>
#include <map>

#include "suites/audit/check.hpp"

namespace lockstep::audit {

/// A bit for each sample of the data set, however many steps there are.
class SampleSet {
 public:
  /// False if it was there already.
  bool insert(std::int64_t sample) {
    auto bit = pages_[sample / page][sample % page];
    if (bit) return false;
    bit = true;
    ++size_;
    extent_ = std::max(extent_, sample + 1);
    return true;
  }

  [[nodiscard]] bool contains(std::int64_t sample) const {
    const auto found = pages_.find(sample / page);
    return found != pages_.end() && found->second[sample % page];
  }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// One more than the highest.
  [[nodiscard]] std::int64_t extent() const { return extent_; }

 private:
  static constexpr std::int64_t page = 4096;
  std::map<std::int64_t, std::bitset<page>> pages_;
  std::int64_t size_ = 0;
  std::int64_t extent_ = 0;
};

struct Epoch {
  std::int64_t number = 0;
  /// Whether all its steps so far were seen on all ranks.
  bool whole = true;
  std::int64_t last_step = 0;
  /// In it, or at either of its ends.
  bool had_reset = false;
  /// By the job's own word, or since the next has begun.
  bool ended = false;
  SampleSet used;
};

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
