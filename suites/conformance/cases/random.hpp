// Seeded choices that are the same with every compiler and standard library.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "lib/hash.hpp"

namespace lockstep::conformance {

/// A stream of random numbers.
class SeededRandom {
 public:
  explicit SeededRandom(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t next() { return fold(seed_, ++drawn_); }
  int below(int limit) { return static_cast<int>(next() % static_cast<std::uint64_t>(limit)); }
  bool one_in(int chances) { return below(chances) == 0; }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

/// Gives every item once, in a seeded order, before it gives any again. It needs at least one.
template <class Item>
class ShuffledCycle {
 public:
  ShuffledCycle(std::vector<Item> items, std::uint64_t seed) : items_(std::move(items)), random_(seed) {}

  Item next() {
    if (left_ == 0) left_ = items_.size();
    const std::size_t chosen = random_.next() % left_;
    std::swap(items_[chosen], items_[--left_]);
    return items_[left_];
  }

 private:
  std::vector<Item> items_;
  SeededRandom random_;
  std::size_t left_ = 0;
};

}  // namespace lockstep::conformance
