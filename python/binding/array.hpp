#pragma once

#include <nanobind/ndarray.h>

#include <string_view>
#include <vector>

#include <lockstep/buffer.hpp>
#include <lockstep/reduction.hpp>

#include "errors.hpp"

namespace lockstep::python {

/// A caller's array as a Buffer, with no copy. It keeps the memory alive.
///
/// A complex number counts as two floats, and an element of a type that the library lacks as its bytes.
class Array {
 public:
  enum class Use : bool { read, write };

  /// No array.
  Array() = default;
  /// Takes None, or whatever has the buffer protocol or DLPack.
  Array(nb::handle object, Use use);

  [[nodiscard]] bool exists() const { return array_.is_valid(); }
  [[nodiscard]] Buffer buffer() const { return buffer_; }
  [[nodiscard]] std::size_t elements() const { return array_.size(); }
  /// Counts of the caller's elements, as counts of the buffer's.
  [[nodiscard]] std::vector<std::size_t> scaled(std::vector<std::size_t> counts) const;
  /// The op that does to the buffer what the named one does to the caller's elements.
  [[nodiscard]] Op op(std::string_view name) const;

  void require_type_of(const Array& other) const;
  /// Refuses an array that is on another GPU.
  void require_device(std::optional<int> device) const;

 private:
  nb::ndarray<nb::ro> array_;
  Buffer buffer_;
  std::size_t parts_of_element_ = 1;
};

Compression compression_named(std::string_view name);

}  // namespace lockstep::python
