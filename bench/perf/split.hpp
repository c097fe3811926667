// NCCL_TESTS_SPLIT divides a launcher's processes into groups, which all run the collective at the same time.
#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::bench {

/// By default all processes are in group 0.
struct Split {
  enum class Rule : std::uint8_t { bit_and, bit_or, remainder, quotient };

  /// NCCL_TESTS_SPLIT, such as "AND 0x7", "|0b11", "mod 8" or "/8". Refuses anything else but a zero.
  static Split parse(std::string_view text);
  /// NCCL_TESTS_SPLIT_MASK, which is hexadecimal with or without "0x".
  static Split parse_mask(std::string_view text);

  /// Never negative.
  [[nodiscard]] int group_of(int process) const;

  Rule rule = Rule::bit_and;
  std::uint32_t value = 0;
};

}  // namespace lockstep::bench
