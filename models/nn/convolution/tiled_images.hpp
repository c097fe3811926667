#pragma once

#include <span>
#include <vector>

#include "models/data/batch.hpp"
#include "models/nn/convolution/winograd_simd.hpp"

namespace lockstep::winograd {

struct Tiling {
  std::size_t rows = 0;  ///< Of tiles in an image.
  std::size_t columns = 0;
  std::size_t step = 0;    ///< Pixels from one tile to the next.
  std::size_t side = 0;    ///< More than `step` where tiles overlap.
  std::size_t margin = 0;  ///< Pixels above and to the left of the image.
};

/// Where a few images lie in a buffer that pads them to whole tiles and whole vectors of channels.
class TiledImages {
 public:
  TiledImages(ImageShape shape, Tiling tiling, std::size_t lanes, std::size_t images);

  /// With the padding.
  [[nodiscard]] std::size_t channels() const { return channels_; }
  [[nodiscard]] std::size_t buffer_size() const { return images_ * image_stride_; }
  [[nodiscard]] Tiles tiles(float* buffer, std::size_t first) const;

  /// Leaves the padding as it is.
  void fill(std::span<const float> dense, float* buffer) const;
  void extract(const float* buffer, std::span<float> dense) const;

 private:
  template <class Copy>
  void for_each_run(std::size_t images, const Copy& copy) const;

  ImageShape shape_;
  std::size_t margin_;
  std::size_t images_;
  std::size_t channels_;
  std::size_t row_stride_;
  std::size_t image_stride_;
  std::vector<std::size_t> starts_;
};

}  // namespace lockstep::winograd
