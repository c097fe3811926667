#include "lib/hash.hpp"

#include <xxhash.h>

namespace lockstep {

std::uint64_t digest(const void* data, std::size_t bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(data, bytes, seed);
}

}  // namespace lockstep
