// MNIST's IDX files, which Fashion-MNIST, KMNIST and EMNIST's digits also use.
#pragma once

#include "models/data/data_folder.hpp"
#include "models/data/dataset.hpp"

namespace lockstep {

/// True if any of the four files is there.
bool holds_mnist(const DataFolder& folder);
Dataset read_mnist(const DataFolder& folder);

}  // namespace lockstep
