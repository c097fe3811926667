#pragma once

#include "lib/fail.hpp"
#include "models/data/batch.hpp"

namespace lockstep {

/// A square that slides over an image.
struct Window {
  int side = 1;
  int stride = 1;
  int padding = 0;

  /// The shape that holds `channels` values for each of the window's positions.
  [[nodiscard]] ImageShape over(ImageShape in, int channels) const {
    const int spare_rows = in.height + 2 * padding - side;
    const int spare_columns = in.width + 2 * padding - side;
    if (spare_rows < 0 || spare_columns < 0) {
      refuse("the images are too small for this model: {}x{} is left of them for a {}x{} window", in.height,
             in.width, side, side);
    }
    return {channels, spare_rows / stride + 1, spare_columns / stride + 1};
  }
};

}  // namespace lockstep
