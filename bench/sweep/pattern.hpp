// Inputs whose right result every rank knows, and that are written and compared at the speed of a copy.
#pragma once

#include <optional>
#include <vector>

#include "bench/timing/timer.hpp"
#include "lib/names.hpp"

namespace lockstep::bench {

/// An endless sequence of elements. It repeats after a prime number of them, which no tile size divides.
class ValuePattern {
 public:
  static constexpr std::size_t period = 1021;

  /// Random bits, for collectives that only move data.
  static ValuePattern of_bits(DataType type);
  /// A rank's input to a reduction: whole numbers so small that no order of combining rounds or overflows.
  static ValuePattern of_input(DataType type, Op op, int rank, int ranks);
  /// What those inputs reduce to. A sum of floats may be scaled by a power of two.
  static ValuePattern of_result(DataType type, Op op, int ranks, int scale = 1);

  /// Of a bfloat16 pattern: its values times `factor`, as float32.
  [[nodiscard]] ValuePattern widened(float factor) const;
  [[nodiscard]] ConstBuffer one_period() const { return {bytes_.data(), period, type_}; }
  /// For an element at `position` that has `bits`, and should be the pattern's at `start`.
  [[nodiscard]] std::string describe(std::size_t position, std::uint64_t bits, std::size_t start) const;

  /// Writes `count` elements, beginning with the one at `start`.
  void write(std::byte* data, std::size_t count, std::size_t start) const;
  /// Positions in the description count from `label`.
  [[nodiscard]] WrongValues compare(const std::byte* data, std::size_t count, std::size_t start,
                                    std::size_t label = 0) const;

 private:
  ValuePattern(DataType type, const std::function<std::uint64_t(std::size_t)>& bits_at);
  [[nodiscard]] const std::byte* at(std::size_t start) const {
    return &bytes_[start % period * element_size_];
  }

  DataType type_;
  std::size_t element_size_;
  /// Two periods, so that a whole one follows any start.
  std::vector<std::byte> bytes_;
};

}  // namespace lockstep::bench
