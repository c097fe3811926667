#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "models/data/dataset.hpp"
#include "models/nn/network.hpp"

namespace lockstep {

inline Batch batch_of(const Samples& samples, std::size_t first, std::size_t count) {
  std::vector<std::size_t> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  Batch batch;
  samples.fill(indices, batch);
  return batch;
}

inline Batch synthetic_batch(ImageShape shape, std::size_t first, std::size_t count) {
  return batch_of(synthetic_dataset({shape, first + count, 0}).train, first, count);
}

inline std::vector<float> copy_of(std::span<const float> values) { return {values.begin(), values.end()}; }

/// The distance between two vectors over the length of the second.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double error = 0;
  double length = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double wanted = expected[i];
    error += (actual[i] - wanted) * (actual[i] - wanted);
    length += wanted * wanted;
  }
  return std::sqrt(error / length);
}

}  // namespace lockstep
