#pragma once

#include <span>

#include "lib/aligned_memory.hpp"

namespace lockstep {

inline constexpr std::size_t line_floats = cache_line / sizeof(float);

/// Zeros that start on a cache line, on huge pages where the kernel grants them.
class Floats {
 public:
  explicit Floats(std::size_t count = 0);

  [[nodiscard]] std::span<float> view() const {
    return {reinterpret_cast<float*>(memory_.data()), memory_.size() / sizeof(float)};
  }

 private:
  AlignedMemory memory_;
};

}  // namespace lockstep
