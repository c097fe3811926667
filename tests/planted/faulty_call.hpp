#pragma once

#include <functional>

#include "collectives/engines/engine.hpp"
#include "suites/conformance/oracle/numbers.hpp"

namespace lockstep::planted {

using conformance::Bits;
using conformance::Real;
using Terms = std::vector<Bits>;

/// A call that triggers a fault, with the means to get it wrong.
struct FaultyCall {
  /// The clean engine.
  Engine& engine;
  Call call;
  /// Counts the calls that have triggered this fault, from 1.
  std::uint64_t number;
  /// Lasts from one call to the next.
  std::vector<std::byte>& memory;

  const conformance::Numbers& numbers = conformance::Numbers::of(call.type);
  const std::size_t size = size_of(call.type);
  const int rank = engine.rank();
  const int ranks = engine.size();

  void run() const { engine.run(call); }
  [[nodiscard]] Bits get(std::size_t index) const { return numbers.load(call.out, index); }
  void set(std::size_t index, Bits bits) const { numbers.store(call.out, index, bits); }

  /// Runs the call, and leaves these elements of the output as they were.
  void run_except(std::size_t first, std::size_t count) const;
  /// Runs a call with one block on a changed copy of the input.
  void run_on(const std::function<Bits(Bits)>& change);
  /// Runs a call with one block, and changes each element of the output.
  void run_then(const std::function<Bits(Bits)>& change) const;
  /// Runs an all_reduce, and works its first `count` elements out afresh from every rank's term.
  void recompute(std::size_t count, const std::function<Bits(const Terms&)>& combine) const;
  /// Adds in the order of the terms, and rounds after each.
  [[nodiscard]] Bits rounded_sum(const Terms& terms) const;
  /// Every rank's value, in rank order.
  [[nodiscard]] std::vector<std::int64_t> exchange(std::int64_t value) const;
};

}  // namespace lockstep::planted
