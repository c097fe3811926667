#pragma once

#include <optional>

#include "suites/conformance/oracle/bcube.hpp"
#include "suites/conformance/oracle/inputs.hpp"
#include "suites/conformance/oracle/reference.hpp"

namespace lockstep::conformance {

/// Tells whether a wrong element of an all_reduce is a partial result of the case's next call, as the race of
/// oracle/bcube.hpp leaves one.
class BcubeRace {
 public:
  /// `call` is the one with the wrong elements, and is not the last.
  BcubeRace(const Case& c, int call);

  [[nodiscard]] bool explains(std::size_t index, Bits actual);
  /// Whether it may be the element at which a message broke off, with bytes of both calls.
  [[nodiscard]] bool is_torn(std::size_t index, Bits actual, Bits right) const;

 private:
  /// A partial result that has explained an element. They come in long runs, so its answers are kept.
  struct Source {
    /// From the element to the one that it was computed for. It wraps round for an earlier one.
    std::size_t shift;
    std::vector<int> ranks;
    /// By entry.
    std::vector<std::optional<Expected>> answers;
  };

  [[nodiscard]] std::vector<Bits> terms_of(const std::vector<int>& ranks, std::size_t index) const;
  [[nodiscard]] bool fits(Source& source, std::size_t index, Bits actual) const;

  const Case& case_;
  const Numbers& numbers_;
  Inputs next_;
  Reference reference_;
  Bcube bcube_;
  std::vector<Source> sources_;
};

}  // namespace lockstep::conformance
