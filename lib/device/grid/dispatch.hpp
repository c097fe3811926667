// From a launch's kernel and types to the code that its threads run.
#pragma once

#include "lib/device/grid/packing.hpp"
#include "lib/device/grid/patterns.hpp"
#include "lib/device/grid/sums.hpp"
#include "lib/device/runtime.hpp"

namespace lockstep::device {

/// `Grid::start<Body>()` runs `Body::run(work, thread)` for each thread.
template <class Grid>
class Dispatch {
 public:
  static Failure start(const Work& work, const Grid& grid) {
    switch (work.kernel) {
      case Kernel::fill:
        return by_width<Fill>(work, grid);
      case Kernel::verify:
        return by_width<Verify>(work, grid);
      case Kernel::copy:
        return by_width<Copy>(work, grid);
      case Kernel::convert:
        return work.out_type == work.in_type ? scale(work, grid) : cast(work, grid);
      case Kernel::accumulate:
        return grid.template start<Accumulate>();
      case Kernel::accumulate_fixed:
        return grid.template start<AccumulateFixed>();
      case Kernel::from_fixed:
        return grid.template start<FromFixed>();
      case Kernel::squares:
        return grid.template start<Squares>();
      case Kernel::fold_squares:
        return grid.template start<FoldSquares>();
    }
    return unknown;
  }

 private:
  using Single = NativeFormat<float>;
  using Double = NativeFormat<double>;
  static constexpr Failure unknown = "there is no such kernel for these types";

  template <template <class> class Body>
  static Failure by_width(const Work& work, const Grid& grid) {
    const std::size_t width = size_of(work.out_type);
    if (width == 1) return grid.template start<Body<std::uint8_t>>();
    if (width == 2) return grid.template start<Body<std::uint16_t>>();
    if (width == 4) return grid.template start<Body<std::uint32_t>>();
    return grid.template start<Body<std::uint64_t>>();
  }

  template <class Out, class In = Out>
  static Failure convert(const Grid& grid) {
    return grid.template start<Convert<Out, In>>();
  }

  static Failure scale(const Work& work, const Grid& grid) {
    if (work.in_type == DataType::float8_e4m3) return convert<Float8E4M3Format>(grid);
    if (work.in_type == DataType::float8_e5m2) return convert<Float8E5M2Format>(grid);
    if (work.in_type == DataType::float16) return convert<Float16Format>(grid);
    if (work.in_type == DataType::bfloat16) return convert<BFloat16Format>(grid);
    if (work.in_type == DataType::float32) return convert<Single>(grid);
    return work.in_type == DataType::float64 ? convert<Double>(grid) : unknown;
  }

  static Failure cast(const Work& work, const Grid& grid) {
    if (work.in_type == DataType::float32 || work.out_type == DataType::float32) {
      return cast_between<Single>(work, grid);
    }
    if (work.in_type == DataType::float64 || work.out_type == DataType::float64) {
      return cast_between<Double>(work, grid);
    }
    return unknown;
  }

  template <class Wide>
  static Failure cast_between(const Work& work, const Grid& grid) {
    if (work.out_type == DataType::float16) return convert<Float16Format, Wide>(grid);
    if (work.out_type == DataType::bfloat16) return convert<BFloat16Format, Wide>(grid);
    if (work.in_type == DataType::float16) return convert<Wide, Float16Format>(grid);
    return work.in_type == DataType::bfloat16 ? convert<Wide, BFloat16Format>(grid) : unknown;
  }
};

}  // namespace lockstep::device
