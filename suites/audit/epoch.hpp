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

}  // namespace lockstep::audit
