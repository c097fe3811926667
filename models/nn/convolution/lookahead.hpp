#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "lib/aligned_memory.hpp"

namespace lockstep::winograd {

/// Brings up to three ranges into the cache a slice at a time, so that the wait for memory hides behind
/// arithmetic.
class Lookahead {
 public:
  Lookahead(std::initializer_list<std::span<const float>> ranges, std::size_t slices) {
    std::ranges::transform(ranges, cursors_.begin(), [&](std::span<const float> range) {
      return Cursor{std::as_bytes(range), round_up(ceil_div(range.size_bytes(), slices), cache_line)};
    });
  }

  void fetch_slice() {
    for (auto& [left, slice_bytes] : cursors_) {
      const std::size_t bytes = std::min(slice_bytes, left.size());
      for (std::size_t i = 0; i < bytes; i += cache_line) __builtin_prefetch(&left[i], 0, 2);
      left = left.subspan(bytes);
    }
  }

 private:
  struct Cursor {
    std::span<const std::byte> left;
    std::size_t slice_bytes = 0;
  };
  std::array<Cursor, 3> cursors_;
};

}  // namespace lockstep::winograd
