#include "lib/fail.hpp"
#include "models/data/cifar.hpp"
#include "models/data/dataset.hpp"
#include "models/data/mnist.hpp"

namespace lockstep {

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
        "to "
        "data_batch_5.bin, test_batch.bin), gzipped or not",
        folder.string());
  }
  Dataset dataset = mnist ? read_mnist(files) : read_cifar(files);
  dataset.name = folder.string();
  return dataset;
}

}  // namespace lockstep
