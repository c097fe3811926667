#include "lib/fail.hpp"
#include "models/data/dataset.hpp"
#include "models/data/mnist.hpp"

namespace lockstep {

Dataset load_dataset(const std::filesystem::path& folder) {
  const DataFolder files(folder);
  if (!holds_mnist(files)) {
    refuse(
        "{}: holds no dataset; expected MNIST's format (train-images-idx3-ubyte, train-labels-idx1-ubyte, "
        "t10k-images-idx3-ubyte, t10k-labels-idx1-ubyte), gzipped or not",
        folder.string());
  }
  Dataset dataset = read_mnist(files);
  dataset.name = folder.string();
  return dataset;
}

}  // namespace lockstep
