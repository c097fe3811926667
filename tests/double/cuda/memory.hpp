// Device memory has addresses that the host cannot touch, and its bytes lie elsewhere.
#pragma once

#include <cstddef>

namespace lockstep::doubles {

/// Null if there is no room. New memory holds no zeros, so that nothing can rely on them.
void* allocate_device(std::size_t bytes, int device);
void* allocate_pinned(std::size_t bytes);
void release(void* memory);

/// What kind of memory an address is in.
struct Location {
  enum class Kind { pageable, pinned, device } kind;
  /// Where the host can reach the bytes.
  std::byte* view;
  int device;
};

/// It is a violation if the range starts in an allocation and runs past its end.
Location locate(const void* pointer, std::size_t bytes);

}  // namespace lockstep::doubles
