#include "bench/workloads/workloads.hpp"

#include <gtest/gtest.h>

#include <numeric>

namespace lockstep::bench {
namespace {

TEST(Workloads, ResNet50HasTorchvisionsParameters) {
  const std::vector<std::size_t> sizes = resnet50_tensors();
  EXPECT_EQ(sizes.size(), 161);
  EXPECT_EQ(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}), 25'557'032);
}

}  // namespace
}  // namespace lockstep::bench
