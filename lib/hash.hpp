// Hashes that are the same on every machine. None of them resists an attacker; see token.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lockstep {

/// A bijection that spreads every input bit over the output (SplitMix64's finaliser).
constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

/// Folds values into a hash in order. Also serves as a random number that is a function of its arguments.
template <class... Values>
constexpr std::uint64_t fold(std::uint64_t hash, Values... values) {
  ((hash = mix(hash * 0x9e3779b97f4a7c15ULL + static_cast<std::uint64_t>(values) + 0x632be59bd9b4e019ULL)),
   ...);
  return hash;
}

/// XXH3 of some bytes. Chain several ranges by passing the last digest as the seed.
std::uint64_t digest(const void* data, std::size_t bytes, std::uint64_t seed = 0);

}  // namespace lockstep
