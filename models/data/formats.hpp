// The readers of each format. A folder holds a format if any one of its files is there.
#pragma once

#include "models/data/data_folder.hpp"
#include "models/data/dataset.hpp"
#include "models/data/input_file.hpp"

namespace lockstep {

/// MNIST's IDX files, which Fashion-MNIST, KMNIST and EMNIST's digits also use.
bool holds_mnist(const DataFolder& folder);
Dataset read_mnist(const DataFolder& folder);

/// The binary version of CIFAR-10.
bool holds_cifar(const DataFolder& folder);
Dataset read_cifar(const DataFolder& folder);

/// Refuses the file if a label read from it names no class.
inline void check_label(const InputFile& file, std::size_t sample, std::uint8_t label) {
  if (label >= dataset_classes) {
    file.reject("sample {} has label {}; labels must be 0 to {}", sample, label, dataset_classes - 1);
  }
}

}  // namespace lockstep
