// One row of a sweep, with the sizes and bandwidths that nccl-tests would give it.
#pragma once

#include <string>

#include "lib/names.hpp"

namespace lockstep::bench {

/// One call: a collective with its type, op, root and size.
struct Point {
  /// The larger of the two buffers.
  [[nodiscard]] std::uint64_t bytes() const;
  /// In 10^9 bytes a second.
  [[nodiscard]] double algorithm_bandwidth(double time_us) const;
  /// The same, scaled to what each rank's link must carry, so that it compares across rank counts.
  [[nodiscard]] double bus_bandwidth(double time_us) const;
  /// "none" for a collective that does not reduce.
  [[nodiscard]] std::string_view op_name() const;
  /// Everything but the size: "all_reduce float32 sum, in place".
  [[nodiscard]] std::string heading() const;
  /// With the size.
  [[nodiscard]] std::string text() const;

  Collective collective = Collective::all_reduce;
  DataType type = DataType::float32;
  Op op = Op::sum;
  int ranks = 1;
  int root = 0;
  /// Elements in one block.
  std::size_t count = 0;
  bool in_place = false;
};

}  // namespace lockstep::bench
