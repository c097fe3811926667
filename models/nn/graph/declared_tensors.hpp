#pragma once

#include "models/nn/graph/tensor_table.hpp"

namespace lockstep {

/// A tensor's first values.
struct Initial {
  enum Kind { constant, uniform, normal } kind = constant;
  float size = 0;  ///< The value, the bound, or the standard deviation.
};

/// Tensors as they are declared, before there is memory for them.
class DeclaredTensors {
 public:
  /// Returns the tensor's offset in the flat array.
  std::size_t add(std::string name, std::vector<std::int64_t> shape, Initial initial);

  [[nodiscard]] const TensorTable& table() const { return table_; }
  [[nodiscard]] std::size_t count() const {
    return table_.empty() ? 0 : table_.back().offset + table_.back().count;
  }
  /// The same bits on every machine.
  void initialise(std::span<float> flat, std::uint64_t seed) const;

 private:
  TensorTable table_;
  std::vector<Initial> initials_;
};

}  // namespace lockstep
