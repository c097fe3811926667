// Guesses at the kind of a fault, by asking which mistakes would have given the very values that came back.
#pragma once

#include "suites/conformance/cases/layout.hpp"
#include "suites/conformance/oracle/reference.hpp"
#include "suites/conformance/worker/finding.hpp"

namespace lockstep::conformance {

struct WrongElement {
  /// Within its block.
  std::size_t index = 0;
  Bits actual = 0;
};

/// Some wrong elements of one output block.
struct WrongBlock {
  const Case& c;
  bool ours = false;
  int rank = 0;
  int call = 0;
  Block block;
  std::vector<WrongElement> elements;
  /// The whole output. That of a reduction is one block.
  std::span<const std::byte> output;
};

/// What an output holds before the call: as far from the answer as bits can be.
inline Bits poison(const Numbers& numbers, Bits answer) { return ~answer & numbers.mask; }

/// Sets the finding's symptoms to all that explain every element, and its detail to what the first implies.
void diagnose(const WrongBlock& wrong, Finding& finding);

}  // namespace lockstep::conformance
