#include "models/data/dataset.hpp"

#include <algorithm>

#include "lib/fail.hpp"
#include "models/data/formats.hpp"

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

Dataset load_dataset(const std::filesystem::path& folder) {
  const DataFolder files(folder);
  const bool mnist = holds_mnist(files);
  const bool cifar = holds_cifar(files);
  if (mnist && cifar) {
    refuse("{}: holds more than one dataset (MNIST's format and CIFAR-10); give a folder with one",
           folder.string());
  }
  if (!mnist && !cifar) {
    refuse(
        "{}: holds no dataset; expected MNIST's format (train-images-idx3-ubyte, train-labels-idx1-ubyte, "
        "t10k-images-idx3-ubyte, t10k-labels-idx1-ubyte) or the binary version of CIFAR-10 (data_batch_1.bin "
        "to data_batch_5.bin, test_batch.bin), gzipped or not",
        folder.string());
  }
  Dataset dataset = mnist ? read_mnist(files) : read_cifar(files);
  dataset.name = folder.string();
  return dataset;
}

}  // namespace lockstep
