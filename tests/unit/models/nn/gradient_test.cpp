// Gradients against finite differences, and synchronised BatchNorm against the joined batch.
#include <gtest/gtest.h>

#include <barrier>
#include <thread>

#include "models/nn/fixtures.hpp"

namespace lockstep {
namespace {

/// The loss's slope along one tensor's claimed gradient, over the slope claimed. The step should move the
/// loss by `rise`.
double slope_ratio(Network& network, const Batch& batch, const NamedTensor& tensor,
                   std::span<const float> claimed, double rise) {
  const std::span<float> values = tensor.in(network.parameters());
  const std::vector<float> start = copy_of(values);
  const auto loss_at = [&](double step) {
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(start[i] + step * claimed[i]);
    return network.train(batch).loss_sum;
  };
  const double step = rise / std::inner_product(claimed.begin(), claimed.end(), claimed.begin(), 0.0);
  const double difference = loss_at(step) - loss_at(-step);
  std::ranges::copy(start, values.begin());
  return difference / (2 * rise);
}

/// A long step crosses ReLUs' kinks and a short one drowns in rounding; where the gap lies differs by tensor.
bool agrees_at_some_step(Network& network, const Batch& batch, const NamedTensor& tensor,
                         std::span<const float> claimed) {
  return std::ranges::any_of(std::array{1e-3, 3e-4, 1e-4, 3e-5}, [&](double rise) {
    return std::abs(slope_ratio(network, batch, tensor, claimed, rise) - 1) < 0.03;
  });
}

struct Case {
  const char* model;
  ImageShape shape;
  std::size_t samples;
  std::size_t every;  ///< Of the tensors. Deep models repeat their blocks, and a pass over them is slow.
};

class FiniteDifferences : public testing::TestWithParam<Case> {};

TEST_P(FiniteDifferences, AgreeWithTheGradient) {
  const auto [model, shape, samples, every] = GetParam();
  Network network({.model = model, .input = shape, .max_samples = samples});
  // Ones and zeros would hide a BatchNorm that forgot its weight. Small weights also keep deep models smooth.
  for (const NamedTensor& tensor : network.parameter_tensors()) {
    float wobble = 0;
    for (float& value : tensor.in(network.parameters())) {
      if (tensor.shape.size() == 1) value = 0.4F * value + 0.1F * std::sin(++wobble);
    }
  }
  const Batch batch = synthetic_batch(shape, 0, samples);
  std::vector<float> gradient(network.parameters().size());
  network.train(batch, {.gradient = gradient});
  for (std::size_t index = 0; index < network.parameter_tensors().size(); index += every) {
    const NamedTensor& tensor = network.parameter_tensors()[index];
    EXPECT_TRUE(agrees_at_some_step(network, batch, tensor, tensor.in(std::span(gradient)))) << tensor.name;
  }
  const NamedTensor& first = network.parameter_tensors().front();
  std::vector<float> wrong = copy_of(first.in(std::span(gradient)));
  for (float& value : wrong) value *= 1.2F;
  EXPECT_FALSE(agrees_at_some_step(network, batch, first, wrong));
}

INSTANTIATE_TEST_SUITE_P(Network, FiniteDifferences,
                         testing::Values(Case{"mlp", {3, 5, 7}, 3, 1}, Case{"lenet", {3, 21, 24}, 3, 1},
                                         Case{"resnet20", {3, 13, 18}, 4, 1},
                                         Case{"resnet18", {3, 37, 42}, 4, 5},
                                         Case{"resnet50", {1, 37, 42}, 4, 22}),
                         [](const auto& one) { return one.param.model; });

TEST(Network, ScaleMultipliesTheGradientAndNotTheLoss) {
  Network network({.model = "resnet20", .input = {1, 8, 8}, .max_samples = 2});
  const Batch batch = synthetic_batch({1, 8, 8}, 0, 2);
  const double loss = network.train(batch).loss_sum;
  std::vector<float> quarter = copy_of(network.gradient());
  for (float& value : quarter) value /= 4;
  EXPECT_EQ(network.train(batch, {.scale = 0.25F}).loss_sum, loss);
  EXPECT_EQ(copy_of(network.gradient()), quarter);
}

/// Two threads as ranks.
class PairSum {
 public:
  void operator()(int rank, std::span<double> values) {
    offered_.at(rank).assign(values.begin(), values.end());
    meeting_.arrive_and_wait();
    std::transform(offered_[0].begin(), offered_[0].end(), offered_[1].begin(), values.begin(), std::plus());
    meeting_.arrive_and_wait();
  }

 private:
  std::array<std::vector<double>, 2> offered_;
  std::barrier<> meeting_{2};
};

TEST(SynchronisedBatchNorm, GivesTheStatisticsAndGradientOfTheJoinedBatch) {
  const NetworkOptions options{.model = "resnet20", .input = {1, 8, 8}, .max_samples = 8};
  Network joined(options);
  std::array ranks{Network(options), Network(options)};
  for (const std::array<std::size_t, 2> sizes : {std::array<std::size_t, 2>{2, 6}, {0, 4}}) {
    const double loss = joined.train(synthetic_batch(options.input, 0, sizes[0] + sizes[1])).loss_sum;
    const std::array batches{synthetic_batch(options.input, 0, sizes[0]),
                             synthetic_batch(options.input, sizes[0], sizes[1])};
    PairSum sum;
    std::array<Score, 2> scores;
    const auto run = [&](int rank) {
      scores.at(rank) =
          ranks.at(rank).train(batches.at(rank), {.sum_over_ranks = [&](auto values) { sum(rank, values); }});
    };
    std::thread other(run, 1);
    run(0);
    other.join();

    std::vector<float> total = copy_of(ranks[0].gradient());
    std::ranges::transform(total, ranks[1].gradient(), total.begin(), std::plus());
    EXPECT_NEAR(scores[0].loss_sum + scores[1].loss_sum, loss, 1e-4);
    EXPECT_LT(relative_error(total, joined.gradient()), 1e-2);  // Rounding can flip a ReLU.
    EXPECT_LT(relative_error(ranks[0].batch_statistics(), joined.batch_statistics()), 1e-5);
    EXPECT_EQ(copy_of(ranks[0].batch_statistics()), copy_of(ranks[1].batch_statistics()));
  }
}

TEST(SynchronisedBatchNorm, DiffersFromPerRankBatchNorm) {
  Network network({.model = "resnet20", .input = {1, 8, 8}, .max_samples = 8});
  network.train(synthetic_batch({1, 8, 8}, 0, 8));
  const std::vector<float> joined = copy_of(network.batch_statistics());
  network.train(synthetic_batch({1, 8, 8}, 0, 2));
  EXPECT_GT(relative_error(network.batch_statistics(), joined), 1e-2);
}

}  // namespace
}  // namespace lockstep
