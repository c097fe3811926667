#include "models/training/optimizer.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "lib/hash.hpp"
#include "models/training/schedule.hpp"

namespace lockstep {
namespace {

constexpr double rate = 0.05;
constexpr double scale = 0.5;

std::vector<float> noise(std::size_t count, std::uint64_t seed) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(fold(seed, i) >> 40) * 0x1p-23F - 1;
  return values;
}

/// One weight, as PyTorch's documentation defines the two optimizers.
struct Reference {
  void step(const OptimizerConfig& config, double gradient, int number) {
    if (config.name == "adamw") {
      weight -= rate * config.weight_decay * weight;
      first = config.momentum * first + (1 - config.momentum) * gradient;
      second = 0.999 * second + 0.001 * gradient * gradient;
      weight -= rate * first / (1 - std::pow(config.momentum, number)) /
                (std::sqrt(second / (1 - std::pow(0.999, number))) + 1e-8);
      return;
    }
    gradient += config.weight_decay * weight;
    first = number == 1 ? gradient : config.momentum * first + gradient;
    weight -= rate * (config.nesterov ? gradient + config.momentum * first : first);
  }

  double weight;
  double first = 0;
  double second = 0;
};

class Optimizers : public ::testing::TestWithParam<OptimizerConfig> {};

TEST_P(Optimizers, FollowPyTorchsFormulasAndReportHowFarTheyMoved) {
  std::vector<float> weights = noise(77, 0);
  std::vector<Reference> expected;
  expected.reserve(weights.size());
  for (const float weight : weights) expected.push_back({weight});
  Optimizer optimizer(GetParam(), weights.size());
  for (int number = 1; number <= 6; ++number) {
    const std::vector<float> gradient = noise(weights.size(), number);
    const Norm moved = optimizer.apply(weights, gradient, {number, rate, scale});
    double squares = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const double before = expected[i].weight;
      expected[i].step(GetParam(), scale * gradient[i], number);
      ASSERT_NEAR(weights[i], expected[i].weight, 2e-6) << "weight " << i << ", update " << number;
      squares += std::pow(expected[i].weight - before, 2);
    }
    EXPECT_NEAR(moved.value(), std::sqrt(squares), 1e-5);
  }
}

TEST_P(Optimizers, GiveAWeightTheSameBitsWhereverItLies) {
  std::vector<float> together = noise(131, 0);
  std::vector<float> apart = together;
  Optimizer whole(GetParam(), together.size());
  std::vector<Optimizer> single(apart.size(), Optimizer(GetParam(), 1));
  for (int number = 1; number <= 3; ++number) {
    const std::vector<float> gradient = noise(together.size(), number);
    whole.apply(together, gradient, {number, rate, scale});
    for (std::size_t i = 0; i < apart.size(); ++i) {
      single[i].apply({&apart[i], 1}, {&gradient[i], 1}, {number, rate, scale});
    }
  }
  EXPECT_EQ(together, apart);
}

INSTANTIATE_TEST_SUITE_P(, Optimizers,
                         ::testing::Values(OptimizerConfig{.momentum = 0},
                                           OptimizerConfig{.weight_decay = 0.1},
                                           OptimizerConfig{.nesterov = true, .weight_decay = 0.1},
                                           OptimizerConfig{.name = "adamw", .weight_decay = 0.1}));

TEST(Optimizer, AnIdleWeightsVelocityEndsAtZeroAndNotAtASubnormal) {
  Optimizer optimizer({}, 1);
  std::array weight{1.0F};
  for (int number = 1; number <= 2000; ++number) {
    optimizer.apply(weight, std::array{number == 1 ? 1.0F : 0.0F}, {number, rate});
  }
  EXPECT_EQ(optimizer.moments()[0], 0);
}

void expect_rates(const ScheduleConfig& config, const std::vector<double>& rates) {
  for (std::int64_t updates = 0; updates < std::ssize(rates); ++updates) {
    EXPECT_NEAR(scheduled_rate(config, updates, std::ssize(rates)), rates[updates], 1e-12) << updates;
  }
}

TEST(Schedule, WarmsUpAndThenDecays) {
  expect_rates({.rate = 8}, {8, 8, 8});
  expect_rates({.rate = 8, .warmup = 4}, {2, 4, 6, 8, 8});
  expect_rates({.name = "cosine", .rate = 8, .warmup = 2}, {4, 8, 8, 6, 2});
  expect_rates({.name = "step", .rate = 8, .decay_every = 3, .decay_factor = 0.5}, {8, 8, 8, 4, 4});
  expect_rates({.name = "step", .rate = 100}, {100, 100, 10, 10, 1, 1});
}

}  // namespace
}  // namespace lockstep
