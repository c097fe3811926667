#include "lib/hash.hpp"

#include <xxhash.h>
#if defined(LOCKSTEP_XXHASH_DISPATCHES) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // Replaces the functions below by ones that give the same digests.
#endif

namespace lockstep {

std::uint64_t digest(const void* data, std::size_t bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(data, bytes, seed);
}

}  // namespace lockstep
