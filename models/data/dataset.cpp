#include "models/data/dataset.hpp"

#include <algorithm>

#include "lib/fail.hpp"

namespace lockstep {

void Samples::fill(std::span<const std::size_t> indices, Batch& batch) const {
  const std::size_t values = shape.size();
  batch.images.resize(indices.size() * values);
  batch.labels.clear();
  float* out = batch.images.data();
  for (const std::size_t index : indices) {
    if (index >= size()) refuse("there is no sample {} among {} samples", index, size());
    const std::uint8_t* image = pixels.data() + index * values;
    out = std::transform(image, image + values, out,
                         [](std::uint8_t pixel) { return static_cast<float>(pixel) / 255; });
    batch.labels.push_back(labels[index]);
  }
}

}  // namespace lockstep
