#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace lockstep {

/// A Euclidean norm, summed in integers. Ranks that each add whole blocks of one vector and then sum their
/// words() get the same bits as one rank that adds it all.
class Norm {
 public:
  static constexpr std::size_t block = 2048;

  void add(std::span<const float> values);
  /// Infinite if any value was not finite.
  [[nodiscard]] double value() const;
  std::span<std::int64_t> words() { return words_; }

 private:
  /// Word w counts in units of 2^(lowest_exponent + w * word_step). The last counts non-finite blocks.
  static constexpr int lowest_exponent = -330;
  static constexpr int word_step = 8;
  std::array<std::int64_t, 73> words_{};
};

/// What shortens a gradient of that norm to `limit`; 1 if it is no longer, or the limit is zero.
inline double clip_factor(double norm, double limit) { return limit > 0 && norm > limit ? limit / norm : 1; }

}  // namespace lockstep
