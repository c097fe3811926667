#include "models/nn/convolution/tiled_images.hpp"

#include <algorithm>

#include "lib/aligned_memory.hpp"

namespace lockstep::winograd {

TiledImages::TiledImages(ImageShape shape, Tiling tiling, std::size_t lanes, std::size_t images)
    : shape_(shape),
      margin_(tiling.margin),
      images_(images),
      channels_(round_up(shape.channels, lanes)),
      row_stride_(((tiling.columns - 1) * tiling.step + tiling.side) * channels_),
      image_stride_(((tiling.rows - 1) * tiling.step + tiling.side) * row_stride_) {
  for (std::size_t image = 0; image < images; ++image) {
    for (std::size_t row = 0; row < tiling.rows; ++row) {
      for (std::size_t column = 0; column < tiling.columns; ++column) {
        starts_.push_back(image * image_stride_ + (row * row_stride_ + column * channels_) * tiling.step);
      }
    }
  }
}

Tiles TiledImages::tiles(float* buffer, std::size_t first) const {
  return {buffer, &starts_[first], row_stride_, channels_};
}

/// Calls `copy` with the dense offset, the buffer's offset and the length of each contiguous run.
template <class Copy>
void TiledImages::for_each_run(std::size_t images, const Copy& copy) const {
  const std::size_t channels = shape_.channels;
  const std::size_t width = shape_.width;
  const std::size_t run_pixels = channels == channels_ ? width : 1;
  std::size_t dense = 0;
  for (std::size_t image = 0; image < images; ++image) {
    for (std::size_t row = margin_; row < margin_ + shape_.height; ++row) {
      for (std::size_t column = margin_; column < margin_ + width; column += run_pixels) {
        copy(dense, image * image_stride_ + row * row_stride_ + column * channels_, run_pixels * channels);
        dense += run_pixels * channels;
      }
    }
  }
}

void TiledImages::fill(std::span<const float> dense, float* buffer) const {
  for_each_run(dense.size() / shape_.size(),
               [&](auto from, auto to, auto count) { std::copy_n(&dense[from], count, buffer + to); });
}

void TiledImages::extract(const float* buffer, std::span<float> dense) const {
  for_each_run(dense.size() / shape_.size(),
               [&](auto to, auto from, auto count) { std::copy_n(buffer + from, count, &dense[to]); });
}

}  // namespace lockstep::winograd
