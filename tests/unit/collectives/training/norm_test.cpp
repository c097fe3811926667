#include "collectives/training/norm.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/hash.hpp"

namespace lockstep {
namespace {

using Limits = std::numeric_limits<float>;

double norm_of(std::span<const float> values) {
  Norm norm;
  norm.add(values);
  return norm.value();
}

TEST(Norm, IsAccurateOverTheWholeRangeOfFloats) {
  for (const float value : {Limits::denorm_min(), 1e-20F, 0.3F, -7.0F, 1e25F, Limits::max()}) {
    EXPECT_NEAR(norm_of(std::vector(10000, value)) / std::abs(value), 100, 1e-6) << value;
    EXPECT_NEAR(norm_of(std::array{value}) / std::abs(value), 1, 1e-8) << value;
  }
  EXPECT_EQ(norm_of({}), 0);
}

TEST(Norm, IsInfiniteIfAnyValueIsNotFinite) {
  for (const float bad : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
    for (const std::size_t place : {0, 2047, 4098}) {
      std::vector values(4099, 1.0F);
      values[place] = bad;
      EXPECT_TRUE(std::isinf(norm_of(values)));
    }
  }
}

TEST(Norm, HasTheSameBitsHoweverItsBlocksAreShared) {
  std::vector<float> values(7 * Norm::block + 5);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::ldexp(static_cast<float>(mix(i) >> 40), -static_cast<int>(i / Norm::block) * 3);
  }
  for (std::size_t cut = 0; cut < values.size(); cut += Norm::block) {
    Norm front;
    Norm back;
    front.add(std::span(values).first(cut));
    back.add(std::span(values).subspan(cut));
    std::ranges::transform(front.words(), back.words(), back.words().begin(), std::plus());
    EXPECT_EQ(back.value(), norm_of(values));
  }
}

}  // namespace
}  // namespace lockstep
