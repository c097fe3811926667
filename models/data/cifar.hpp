// The binary version of CIFAR-10.
#pragma once

#include "models/data/data_folder.hpp"
#include "models/data/dataset.hpp"

namespace lockstep {

/// True if any of the six files is there.
bool holds_cifar(const DataFolder& folder);
Dataset read_cifar(const DataFolder& folder);

}  // namespace lockstep
