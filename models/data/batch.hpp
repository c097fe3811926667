#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace lockstep {

struct ImageShape {
  int channels = 1;
  int height = 28;
  int width = 28;

  [[nodiscard]] std::size_t area() const { return static_cast<std::size_t>(height) * width; }
  [[nodiscard]] std::size_t size() const { return area() * channels; }
  bool operator==(const ImageShape&) const = default;
};

/// The samples of one pass. Reuse one batch, and filling it stops allocating.
struct Batch {
  std::vector<float> images;  ///< [sample][channel][row][column]
  std::vector<int> labels;

  [[nodiscard]] std::size_t size() const { return labels.size(); }
};

}  // namespace lockstep
