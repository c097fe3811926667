// A model of the race in Gloo's AllreduceBcube. Ranks form groups of `base`, anew in each step, and each
// member reduces one part of what its group still owns. The same pairs then gather the parts through the same
// buffers, and only the first step's pairs wait for each other at the end. So from the second step on, a rank
// can get its peer's partial results of the next call in place of the peer's part of this one.
#pragma once

#include <optional>
#include <vector>

#include "suites/conformance/oracle/inputs.hpp"
#include "suites/conformance/oracle/reference.hpp"

namespace lockstep::conformance {

/// Tells whether a wrong element of an all_reduce is a partial result that the race left there.
class BcubeRace {
 public:
  /// `call` is the one with the wrong elements, and is not the last.
  BcubeRace(const Case& c, int call);

  [[nodiscard]] bool explains(std::size_t index, Bits actual);
  /// Whether it may be the element at which a message broke off, with bytes of both calls.
  [[nodiscard]] bool is_torn(std::size_t index, Bits actual, Bits right) const;

 private:
  /// The next call's reduction over some ranks.
  struct Partial {
    /// From a wrong element to the one that it was computed for. It wraps round for an earlier one.
    std::size_t shift;
    std::vector<int> ranks;
    /// By entry, as far as they have been needed.
    std::vector<std::optional<Expected>> answers;
  };

  /// The elements that one rank reduces in a step.
  struct Part {
    std::size_t first;
    std::size_t count;

    [[nodiscard]] bool holds(std::size_t index) const { return index >= first && index - first < count; }
  };

  struct Step {
    /// Between the ranks of a group.
    int distance;
    /// For each rank.
    std::vector<Part> parts;
  };

  [[nodiscard]] std::vector<int> peers_of(int rank, const Step& step) const;
  /// Whose inputs a rank's element holds: at first, and after each share that those many steps add to it.
  [[nodiscard]] std::vector<std::vector<int>> history(int rank, std::size_t index, std::size_t steps) const;
  /// All that the race can put in an element of the output.
  [[nodiscard]] std::vector<Partial> partials_at(std::size_t index) const;
  [[nodiscard]] std::vector<Bits> terms_of(const Partial& partial, std::size_t index) const;
  [[nodiscard]] bool fits(Partial& partial, std::size_t index, Bits actual) const;

  const Case& case_;
  const Numbers& numbers_;
  Inputs next_;
  Reference reference_;
  int base_;
  std::vector<Step> steps_;
  /// Those that have explained an element. They come in long runs, so they are tried first.
  std::vector<Partial> seen_;
};

}  // namespace lockstep::conformance
