#include "lib/range_tree.hpp"

#include <gtest/gtest.h>

namespace lockstep {
namespace {

TEST(RangeTree, ChildrenShareOutTheirParentsRangeAndEveryPositionHasAPath) {
  for (int size = 1; size < 600; size += 1 + size / 50) {
    const Branch root{0, size};
    int deepest = 0;
    for (int position = 0; position < size; ++position) {
      const std::vector<Branch> path = root.path_to(position);
      deepest = std::max(deepest, static_cast<int>(path.size()) - 1);
      const std::vector<Branch> children = path.back().children();
      ASSERT_LE(std::ssize(children), Branch::most_children);
      int next = position + 1;
      for (const Branch& child : children) {
        ASSERT_EQ(child.position, next);
        ASSERT_LT(child.height(), path.back().height());
        next += child.count;
      }
      ASSERT_EQ(next, position + path.back().count);
    }
    EXPECT_EQ(deepest, root.height());
  }
  EXPECT_EQ((Branch{0, 8192}.height()), 5);
}

}  // namespace
}  // namespace lockstep
