// Seeded choices that are the same with every compiler and standard library.
#pragma once

#include <utility>
#include <vector>

#include "lib/hash.hpp"

namespace lockstep::conformance {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t roll() { return fold(seed_, ++rolls_); }
  int below(int limit) { return static_cast<int>(roll() % static_cast<std::uint64_t>(limit)); }
  bool one_in(int chances) { return below(chances) == 0; }

 private:
  std::uint64_t seed_;
  std::uint64_t rolls_ = 0;
};

/// Deals every card once, in a seeded order, before it deals any again. It needs at least one.
template <class Card>
class Deck {
 public:
  Deck(std::vector<Card> cards, std::uint64_t seed) : cards_(std::move(cards)), dice_(seed) {}

  Card deal() {
    if (left_ == 0) left_ = cards_.size();
    const std::size_t chosen = dice_.roll() % left_;
    std::swap(cards_[chosen], cards_[--left_]);
    return cards_[left_];
  }

 private:
  std::vector<Card> cards_;
  Dice dice_;
  std::size_t left_ = 0;
};

}  // namespace lockstep::conformance
