#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

/// A named part of a flat array, with PyTorch's name, shape and order of elements.
struct NamedTensor {
  std::string name;
  std::vector<std::int64_t> shape;
  std::size_t offset = 0;
  std::size_t count = 0;

  template <class T>
  [[nodiscard]] std::span<T> in(std::span<T> flat) const {
    return flat.subspan(offset, count);
  }
};

/// Tensors follow each other without gaps, in the order of PyTorch's state_dict.
using TensorTable = std::vector<NamedTensor>;

}  // namespace lockstep
