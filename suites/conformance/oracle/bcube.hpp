// A model of the race in Gloo's AllreduceBcube. Ranks form groups of `base`, anew in each step, and each
// member reduces one part of what its group still owns. The same pairs then gather the parts through the same
// buffers, and only the first step's pairs wait for each other at the end. So from the second step on, a rank
// can get its peer's partial results of the next call in place of the peer's part of this one.
#pragma once

#include <cstddef>
#include <vector>

namespace lockstep::conformance {

/// Which rank reduces which elements in each step of the algorithm.
class Bcube {
 public:
  /// The next call's reduction over some ranks, at one element.
  struct Partial {
    std::size_t index;
    std::vector<int> ranks;
  };

  /// The least number of which `ranks` is a power.
  static int base_of(int ranks);

  Bcube(int ranks, std::size_t count);

  /// All that the race can put in an element of the output.
  [[nodiscard]] std::vector<Partial> next_partials_at(std::size_t index) const;

 private:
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

    [[nodiscard]] const Part& of(int rank) const { return parts[static_cast<std::size_t>(rank)]; }
  };

  [[nodiscard]] std::vector<int> peers_of(int rank, const Step& step) const;
  /// Whose inputs a rank's element holds: at first, and after each share that those many steps add to it.
  [[nodiscard]] std::vector<std::vector<int>> history(int rank, std::size_t index, std::size_t steps) const;

  int ranks_;
  int base_;
  std::vector<Step> steps_;
};

}  // namespace lockstep::conformance
