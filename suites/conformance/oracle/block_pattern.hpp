// Working out the right answer costs far more than the call that is checked. So a block's values come from a
// table of 1021 entries: each run of 1021 elements holds the whole table, turned by an amount of its own.
// A block of any length is then filled and compared as fast as memory is copied, and no displacement of data
// goes unseen, as one by a multiple of a plain period would.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "lib/hash.hpp"
#include "suites/conformance/cases/case.hpp"
#include "suites/conformance/oracle/numbers.hpp"

namespace lockstep::conformance {

/// The values of one block, to write into a buffer or to compare one with.
class BlockPattern {
 public:
  static constexpr std::size_t period = values_in_a_block;

  /// The table entry that an element holds.
  static std::size_t entry_at(std::size_t index) { return (index + mix(index / period) % period) % period; }

  /// For a block of `count` elements whose entries have the bits `bits_of(number)`.
  template <class Entry>
  BlockPattern(const Numbers& numbers, std::size_t count, Entry bits_of)
      : count_(count), size_(size_of(numbers.type)) {
    const std::size_t entries = std::min(count, period);
    // Twice over, so that every turn of it is contiguous.
    table_.resize((count > period ? 2 : 1) * entries * size_);
    for (std::size_t i = 0; i < entries; ++i) numbers.store(table_.data(), i, bits_of(i));
    if (count > period) std::memcpy(table_.data() + period * size_, table_.data(), period * size_);
  }

  [[nodiscard]] Bits entry(const Numbers& numbers, std::size_t number) const {
    return numbers.load(table_.data(), number);
  }

  void write(std::byte* data) const {
    for (std::size_t at = 0; at < count_; at += period)
      std::memcpy(data + at * size_, run(at), run_bytes(at));
  }

  /// Calls `look(index, entry)` for every element of each run in which the data is not this pattern's.
  template <class Look>
  void compare(const std::byte* data, Look look) const {
    for (std::size_t at = 0; at < count_; at += period) {
      if (std::memcmp(data + at * size_, run(at), run_bytes(at)) == 0) continue;
      std::size_t entry = entry_at(at);
      for (std::size_t index = at; index < std::min(at + period, count_); ++index) {
        look(index, entry);
        entry = entry + 1 == period ? 0 : entry + 1;
      }
    }
  }

 private:
  [[nodiscard]] const std::byte* run(std::size_t at) const { return table_.data() + entry_at(at) * size_; }
  [[nodiscard]] std::size_t run_bytes(std::size_t at) const { return std::min(period, count_ - at) * size_; }

  std::size_t count_;
  std::size_t size_;
  std::vector<std::byte> table_;
};

}  // namespace lockstep::conformance
