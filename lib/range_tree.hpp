// A tree over the positions 0 to size - 1, in which the positions under a node follow it without a gap.
#pragma once

#include <algorithm>
#include <vector>

namespace lockstep {

/// A position, and those under it. The root is {0, size}.
struct Branch {
  static constexpr int most_children = 8;

  int position = 0;
  /// With its own.
  int count = 1;

  [[nodiscard]] bool holds(int other) const { return other >= position && other < position + count; }

  /// In order, and no later one is larger.
  [[nodiscard]] std::vector<Branch> children() const {
    std::vector<Branch> all;
    int next = position + 1;
    for (int left = std::min(most_children, count - 1); left > 0; --left) {
      all.push_back({next, (position + count - next + left - 1) / left});
      next += all.back().count;
    }
    return all;
  }

  /// 0 for a leaf.
  [[nodiscard]] int height() const {
    int levels = 0;
    for (Branch branch = *this; branch.count > 1; branch = branch.children().front()) ++levels;
    return levels;
  }

  /// From this to the branch of a position that it holds.
  [[nodiscard]] std::vector<Branch> path_to(int other) const {
    std::vector<Branch> path{*this};
    while (path.back().position != other) {
      const std::vector<Branch> below = path.back().children();
      path.push_back(*std::ranges::find_if(below, [&](const Branch& child) { return child.holds(other); }));
    }
    return path;
  }
};

/// Smaller groups do better without a tree.
inline bool needs_tree(int size) { return size > Branch::most_children; }

}  // namespace lockstep
