#include "models/nn/graph/floats.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace lockstep {

Floats::Floats(std::size_t count) : memory_(count * sizeof(float)) {
  constexpr std::size_t huge_page = 2 << 20;
  void* start = memory_.data();
  std::size_t bytes = memory_.size();
  // Only advice: if it is refused, passes are a little slower.
  if (std::align(huge_page, huge_page, start, bytes) != nullptr)
    madvise(start, bytes - bytes % huge_page, MADV_HUGEPAGE);
  std::ranges::fill(view(), 0.0F);
}

}  // namespace lockstep
